"""The web page in headless Chromium.

    with Browser() as browser:
        browser.open("http://127.0.0.1:9850/")
        browser.wait(lambda: browser.ranking()[:1] == ["alice"], "alice to be first")
"""

import os
import re
import shutil
import ssl
import tempfile
import urllib.error
import urllib.request

import parts
import wire
from harness import wait_for

FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update", "--no-proxy-server",
         "--disable-dev-shm-usage", "--hide-scrollbars", "--no-pings",
         # Fewer processes, for speed.
         "--renderer-process-limit=1", "--disable-site-isolation-trials", "--in-process-gpu",
         "--disable-features=BackForwardCache,SpareRendererForSitePerProcess,RenderDocument,"
         "ProactivelySwapBrowsingInstance,WebUIOmniboxPopup,InitialWebUI",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
DESKTOP, LAPTOP, PHONE = (1280, 900), (1366, 657), (360, 740)
QUICK = "[verdict]\nidle_after = 2s\nmin_duration = 2s\n"
MARKUP = '<img src=x onerror="document.title=1"><b>&amp;\'"</b>'
ODD_ID = "<i>7/8?#%41&"


def url(daemon):
    """Of the page of a node or a hub that listens on TCP."""
    return "http://{}:{}/".format(*wire.tcp_address(daemon))


def fetch(address, data=None, **headers):
    """The status, headers and body."""
    trusting = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    trusting.check_hostname, trusting.verify_mode = False, ssl.CERT_NONE
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}),
                                         urllib.request.HTTPSHandler(context=trusting))
    try:
        reply = opener.open(urllib.request.Request(address, data, headers))
    except urllib.error.HTTPError as refusal:
        reply = refusal
    with reply:
        return reply.getcode(), reply.headers, reply.read()


class Browser:
    def __init__(self):
        chromium, chromedriver = shutil.which("chromium"), shutil.which("chromedriver")
        try:
            from selenium import webdriver
            from selenium.webdriver.chrome.service import Service
        except ImportError:
            parts.missing("Python's selenium")
        if not chromium or not chromedriver:
            parts.missing("chromium and chromedriver")
        self.profile = tempfile.TemporaryDirectory(prefix="gt.")
        options = webdriver.ChromeOptions()
        options.binary_location = chromium
        options.accept_insecure_certs = True
        options.set_capability("goog:loggingPrefs", {"browser": "SEVERE"})
        for flag in FLAGS + ["--user-data-dir=" + self.profile.name]:
            options.add_argument(flag)
        if os.geteuid() == 0:
            options.add_argument("--no-sandbox")
        self.driver = webdriver.Chrome(service=Service(chromedriver), options=options)
        self.emulate()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def close(self):
        self.driver.quit()
        self.profile.cleanup()

    def emulate(self, size=DESKTOP, theme="light", zone=""):
        """The screen's size, the theme that the system prefers, and another time zone."""
        self.driver.execute_cdp_cmd("Emulation.setTimezoneOverride", {"timezoneId": zone})
        self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", {
            "width": size[0], "height": size[1], "deviceScaleFactor": 1, "mobile": False})
        self.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {
            "features": [{"name": "prefers-color-scheme", "value": theme}]})

    def open(self, url):
        """Load it afresh, and wait until each part has had its answer."""
        self.driver.get("about:blank")
        self.driver.get(url)
        return self.settle()

    def go(self, link):
        """Follow a link within the page."""
        self.driver.execute_async_script(
            "addEventListener('hashchange', () => arguments[1](), {once: true});"
            "location.hash = arguments[0]", link)
        return self.settle()

    def settle(self):
        self.wait(lambda: self.texts("h1, #outage *") and not self.texts(".loading"), "the page")
        return self

    def wait(self, condition, what):
        try:
            return wait_for(condition, what, interval=0.25)
        except AssertionError as error:
            raise AssertionError("{}\n{}\n{}".format(error, self.text("body"), self.errors()))

    def script(self, text, *arguments):
        return self.driver.execute_script(text, *arguments)

    def each(self, selector, expression):
        """The value of a JavaScript expression in `it`, for every element that matches."""
        return self.script("return [...document.querySelectorAll(arguments[0])].map((it) => {})"
                           .format(expression), selector)

    def texts(self, selector):
        return self.each(selector, "it.innerText")

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def box(self, selector):
        """Where the first match is on the screen: its top, bottom, left and right."""
        return self.each(selector, "it.getBoundingClientRect().toJSON()")[0]

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def press(self, *keys, holding=None):
        """Type into whatever has the focus. A key is text, or a name such as ARROW_LEFT."""
        from selenium.webdriver import ActionChains, Keys
        actions = ActionChains(self.driver)
        if holding:
            actions.key_down(getattr(Keys, holding))
        actions.send_keys(*(getattr(Keys, key, key) for key in keys))
        if holding:
            actions.key_up(getattr(Keys, holding))
        actions.perform()

    def errors(self):
        """What the console has had since the last call, less the API's refusals and the browser's
        own search for an icon."""
        return [entry["message"] for entry in self.driver.get_log("browser")
                if entry["source"] != "network"
                or not re.search(r"/api/v1/|/favicon\.ico", entry["message"])]

    def ranking(self):
        """The overview's users, the most wasteful first."""
        return self.texts("#ranking tbody th")

    def waiting(self):
        return self.texts("#queue tbody th")

    def tiles(self):
        """What each tile shows: idle, busy, unknown, free, stale or failed."""
        return self.each(".tile", "it.classList[1]")

    def screenshot(self, path, size=DESKTOP, theme="light"):
        """Save the whole page, however tall, as a PNG."""
        self.emulate(size, theme)
        self.emulate((size[0], self.script("return document.body.scrollHeight")), theme)
        self.driver.execute_async_script("setTimeout(arguments[0], 300)")
        self.driver.save_screenshot(str(path))
