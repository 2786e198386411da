"""Fetches the public models' chat templates, and compares our prompts with Jinja's."""

import json
import os
import urllib.request

from family_case import FamilyCase
from public_models import MODELS
from template_oracle import differences


class PublishedTemplates(FamilyCase):
    def test_prompts_are_jinjas(self):
        hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co")
        for name, revision in MODELS.items():
            url = f"{hub}/{name}/resolve/{revision}/tokenizer_config.json"
            try:
                with urllib.request.urlopen(url, timeout=60) as response:
                    jinja = json.load(response)["chat_template"]
            except OSError as error:
                if os.environ.get("SLUICE_REQUIRE_REFERENCE"):
                    raise
                self.skipTest(str(error))
            with self.subTest(name):
                self.assertEqual(differences(jinja)[:1], [])
