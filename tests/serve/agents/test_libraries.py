"""Agent libraries, each with a small task for the real Granite (2.7 GB).

aider pins its own versions of everything, so it is a separate program that SLUICE_AIDER names.
"""

import asyncio
import os
import subprocess
from typing import Annotated

import agents
import openai
import pydantic
import pydantic_ai
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from public_models import GRANITE
from pulling import pulled
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider
from serving import ServerCase

QUESTION = "What is the weather in Paris?"
CARD = "Extract the contact: Ada Lovelace, postal code 10115, https://example.org/ada, tags math."


class Contact(pydantic.BaseModel):
    name: str
    postal_code: Annotated[str, pydantic.Field(pattern=r"^\d{5}$")]
    page: pydantic.HttpUrl
    tags: set[str]


class Libraries(ServerCase):
    def setUp(self):
        super().setUp()
        self.model = pulled(GRANITE)
        self.url = self.serve("--temperature", 0, "-n", 300, "--threads", 2).url + "/v1"
        self.asked = []

        def get_weather(city: str) -> str:
            """Get the current weather in a city."""
            self.asked.append(city)
            return '{"celsius": 17}'

        self.get_weather = get_weather

    def check(self, answer, contact):
        self.assertEqual(self.asked, ["Paris"])
        self.assertIn("17", answer)
        self.assertEqual((contact.name, contact.postal_code), ("Ada Lovelace", "10115"))
        self.assertEqual(contact.page.host, "example.org")

    def test_pydantic_ai(self):
        model = OpenAIChatModel("m", provider=OpenAIProvider(base_url=self.url, api_key="none"))
        answer = pydantic_ai.Agent(model, tools=[self.get_weather]).run_sync(QUESTION)
        contact = pydantic_ai.Agent(model, output_type=Contact).run_sync(CARD)
        self.check(answer.output, contact.output)

    def test_openai_agents(self):
        agents.set_tracing_disabled(True)

        async def run(text, **options):
            async with openai.AsyncOpenAI(base_url=self.url, api_key="none") as client:
                model = agents.OpenAIResponsesModel("m", client)
                result = await agents.Runner.run(agents.Agent("a", model=model, **options), text)
            return result.final_output

        answer = asyncio.run(run(QUESTION, tools=[agents.function_tool(self.get_weather)]))
        self.check(answer, asyncio.run(run(CARD, output_type=Contact)))

    def test_langchain(self):
        model = ChatOpenAI(model="m", base_url=self.url, api_key="none")
        state = create_agent(model, tools=[self.get_weather]).invoke({"messages": QUESTION})
        self.check(state["messages"][-1].text, model.with_structured_output(Contact).invoke(CARD))

    def test_aider(self):
        program = self.folder / "greet.py"
        program.write_text('print("Hello")\n')
        arguments = [os.environ["SLUICE_AIDER"], "--model", "openai/k3", "--yes-always", "--no-git"]
        arguments += ["--no-check-update", "--no-analytics", "--no-show-model-warnings"]
        arguments += ["--message", "Change greet.py so that it prints Goodbye.", program.name]
        variables = {"OPENAI_API_BASE": self.url, "OPENAI_API_KEY": "none", "HOME": self.folder}
        variables["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
        result = subprocess.run(
            arguments, cwd=self.folder, env=os.environ | variables, capture_output=True, text=True
        )
        self.assertIn("Goodbye", program.read_text(), result.stdout + result.stderr)
