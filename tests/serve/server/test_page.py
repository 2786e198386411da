import shutil
import unittest

from pictures import png
from selenium import webdriver
from selenium.webdriver.common.keys import Keys
from serving import ServerCase, turn, until

HTML = "<img src=x onerror=\"document.title='hit'\"><script>document.title='hit'</script><b>b</b>"
MARKDOWN = """## Plan

Use **bold**, `a < b` & [a link](https://example.org/?a=1&b=2).

1. one
2. two

| x | y |
|---|---|
| 1 | 2 |

```c
if (a < b) {}
```"""
LINKS = "[run](javascript:alert(1)) ![picture](https://example.org/p.png)"
SCRIPT = {
    "Markdown": turn(MARKDOWN, "Think first."),
    "Markup": turn(f"{HTML}\n\nIn a line: {HTML} {LINKS}", HTML),
    "Endless": turn("word " * 2000, ""),
}


def open_browser():
    options = webdriver.ChromeOptions()
    for argument in [
        "--headless=new",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--window-size=1280,900",
    ]:
        options.add_argument(argument)
    options.set_capability("goog:loggingPrefs", {"browser": "INFO"})
    return webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver")))


@unittest.skipUnless(shutil.which("chromedriver"), "chromedriver is not installed")
class Page(ServerCase):
    @classmethod
    def setUpClass(cls):
        cls.browser = open_browser()
        cls.addClassCleanup(cls.browser.quit)

    def open(self, *flags):
        self.serve(*flags, script=SCRIPT)
        self.browser.get_log("browser")
        self.browser.get(self.server.url)
        self.addCleanup(self.browser.get, "about:blank")

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)"
        return self.browser.execute_script(script, selector)

    def shows(self, selector, part):
        until(lambda: any(part in text for text in self.texts(selector)))

    def say(self, text):
        self.find("#message").send_keys(text, Keys.ENTER)

    def fired_in_each_layer(self):
        layers = self.server.json("/status")["layers"]
        return [sum(state not in ".k" for state in layer["experts"]) for layer in layers]

    def test_an_image_goes_with_its_message_and_another_file_does_not(self):
        self.open()
        (self.folder / "a.png").write_bytes(png(56, 84))
        (self.folder / "<b>.txt").write_text("words")
        self.find("#picker").send_keys(str(self.folder / "<b>.txt"))
        self.shows("#attached", "<b>.txt is not a PNG")
        self.find("#picker").send_keys(str(self.folder / "a.png"))
        until(lambda: self.texts("#attached img"))
        self.say("Markdown")
        self.shows(".note", "tokens/s")
        self.assertEqual(self.find(".user img").get_property("naturalWidth"), 56)
        self.assertEqual(self.texts("#attached img"), [])
        self.assertEqual(self.browser.get_log("browser"), [])

    def test_a_photo_too_large_to_keep_does_not_take_the_conversation_with_it(self):
        self.open()
        (self.folder / "a.png").write_bytes(png(56, 84) + bytes(5_000_000))
        self.find("#picker").send_keys(str(self.folder / "a.png"))
        until(lambda: self.texts("#attached img"))
        self.say("Markdown")
        self.shows(".note", "tokens/s")
        self.browser.refresh()
        self.shows(".user", "too large to keep")
        self.shows(".content h2", "Plan")

    def test_markdown_folded_reasoning_and_the_machine(self):
        self.open("--draft", "off")
        self.say("Markdown")
        self.shows(".note", "tokens/s")
        self.shows("pre code", "if (a < b) {}")
        selectors = ["h2", "strong", "p code", "ol li", "td"]
        found = [self.texts(f".content {each}") for each in selectors]
        self.assertEqual(found, [["Plan"], ["bold"], ["a < b"], ["one", "two"], ["1", "2"]])
        self.assertEqual(
            self.find(".content a").get_attribute("href"), "https://example.org/?a=1&b=2"
        )
        self.assertFalse(self.find(".reasoning").is_displayed())
        self.find("summary").click()
        self.assertEqual(self.find(".reasoning").text, "Think first.")

        self.shows("#drives", "/s of ")
        self.shows("#memory", "Spine")
        self.shows("#shape", "32 across, in 10 layers")
        until(lambda: self.fired_in_each_layer() == [4] * 10)
        script = "return performance.getEntriesByType('resource').map(e => new URL(e.name).origin)"
        self.assertEqual(set(self.browser.execute_script(script)), {self.server.url})
        self.assertEqual(self.browser.get_log("browser"), [])

        self.browser.refresh()
        self.shows(".content h2", "Plan")
        self.find("#new").click()
        self.assertEqual(self.texts("#turns *"), [])

    def test_html_stays_text(self):
        self.open("--name", HTML)
        self.say(f"Markup {HTML}")
        self.shows(".note", "tokens/s")
        self.shows(".content a", "p.png")
        self.assertEqual(self.texts(".user, .reasoning, #model"), [HTML, f"Markup {HTML}", HTML])
        self.assertEqual(self.texts(".content")[0].count(HTML), 2)
        self.assertEqual(self.texts("#turns :is(img, script, b), #model *"), [])
        self.assertEqual(self.texts(".content a"), ["https://example.org/p.png"])
        self.assertEqual(self.browser.title, "Sluice")

    def test_progress_and_stop(self):
        self.open(*self.slow("3M"))
        self.say("Endless")
        self.shows(".note", "s left")
        self.shows(".content", "w")
        self.find("#stop").click()
        self.shows(".note", "Stopped.")
        self.server.await_running(0)
        self.assertTrue(self.find("#send").is_displayed())

    def test_it_asks_for_the_key_and_loses_no_message(self):
        self.open("--api-key", "secret")
        self.say("Markdown")
        self.shows(".note.error", "API key")
        self.find("#key").send_keys("secret", Keys.ENTER)
        self.say("")
        self.shows(".content h2", "Plan")
        self.assertEqual(self.texts(".user"), ["Markdown"])
