"""A tab of headless Chromium, used as a person would use it."""

from selenium.common import ElementClickInterceptedException, StaleElementReferenceException
from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select
from selenium.webdriver.support.wait import WebDriverWait

from idestream_consumers.reporting.report import write_report

PATIENCE = 90  # seconds; only a failure takes so long
PASSING = [StaleElementReferenceException, ElementClickInterceptedException, IndexError]  # not yet drawn


class Tab:
    def __init__(self, driver, folder):
        self.driver, self.folder = driver, folder
        self.run = driver.execute_script

    def command(self, name, **parameters):
        return self.driver.execute_cdp_cmd(name, parameters)

    def open(self, address):
        self.driver.get(address)

    def open_report(self, monitor):
        write_report(monitor, self.folder / "report.html")
        self.open((self.folder / "report.html").as_uri())

    def become_phone(self):
        self.command(
            "Emulation.setDeviceMetricsOverride", width=360, height=700, deviceScaleFactor=1, mobile=True
        )
        self.command("Emulation.setTouchEmulationEnabled", enabled=True)

    def each(self, selector, expression):
        """The value of a JavaScript expression for each matching element `e`."""
        return self.run(
            f"return [...document.querySelectorAll(arguments[0])].map(e => {expression})", selector
        )

    def texts(self, selector):
        return [" ".join(text.split()) for text in self.each(selector, "e.innerText ?? e.textContent")]

    def text(self, selector):
        return " ".join(self.texts(selector))

    def tiles(self):
        return dict(self.each("#tiles > div", "[...e.children].map(part => part.textContent)"))

    def drawn(self):
        return self.each(".js-plotly-plot", "e.parentElement.dataset.chart")

    def layout(self, chart, path):
        return self.each(f"{chart} .js-plotly-plot", f"e.layout.{path}")[0]

    def dots(self, chart):
        """The x, y and colour of each record in the first chart there."""
        traces = self.each(f"{chart} .js-plotly-plot", "e.data.filter(trace => !trace.yaxis)")[0]
        return [(x, y, t["marker"]["color"]) for t in traces for x, y in zip(t["x"], t["y"], strict=True)]

    def until(self, condition):
        WebDriverWait(self.driver, PATIENCE, 0.1, PASSING).until(lambda _: condition())

    def find(self, selector):
        element = self.driver.find_element("css selector", selector)
        self.run("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def click(self, selector):
        self.until(lambda: self.find(selector).click() or True)

    def choose(self, menu, text):
        self.until(lambda: Select(self.find(menu)).select_by_visible_text(text) or True)

    def point(self, chart, x, y):
        """Actions that begin at a place in a chart, from 0 to 1 rightwards and upwards."""
        area = self.find(f"{chart} .nsewdrag")
        offset = (x - 0.5) * area.rect["width"], (0.5 - y) * area.rect["height"]
        return ActionChains(self.driver, duration=20).move_to_element_with_offset(area, *offset)

    def hover(self, chart, x, y):
        """What the page says there."""
        self.point(chart, x, y).move_by_offset(0, 1).perform()
        return self.text("#tip")

    def problems(self):
        """In the console, but for the requests that fail once a server has gone."""
        entries = self.driver.get_log("browser")
        return [
            each["message"] for each in entries if each["level"] != "INFO" and "net::" not in each["message"]
        ]
