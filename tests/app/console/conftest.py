import shutil
import subprocess
from contextlib import ExitStack, suppress

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support import free_port, wait_for

expect.set_options(timeout=30_000)

NGINX = """
daemon off; master_process off; pid nginx.pid; error_log stderr crit; events {}
http {
    access_log off;
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .;
    scgi_temp_path .;
    server { listen 127.0.0.1:%d; location /fraud/ { proxy_pass %s/; } }
}
"""


@pytest.fixture(scope="module")
def browser(need):
    """Playwright holds the thread's event loop, so it must end before other tests want one."""
    chromium = need(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium")
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium) as browser,
    ):
        yield browser


@pytest.fixture
def visit(browser):
    """Open an address as a new user. No page may throw, run users' markup or ask another host."""
    faults = []
    with ExitStack() as users:

        def open_page(url, view="", token=None, width=1280):
            context = users.enter_context(browser.new_context())
            page = context.new_page()
            page.set_viewport_size({"width": width, "height": 800})
            page.on("request", lambda r: r.url.startswith(url) or faults.append(r.url))
            page.on("pageerror", lambda error: faults.append(error))
            page.goto(f"{url}/{view}")
            if token:
                page.get_by_label("Admin or review token").fill(token)
                page.get_by_role("button", name="Sign in").click()
            return page

        yield open_page
    assert faults == []


@pytest.fixture
def proxy(need, tmp_path):
    """Put nginx before a server, with the service under a prefix, and give its address."""
    nginx = need(shutil.which("nginx") or shutil.which("/usr/sbin/nginx"), "nginx")
    with ExitStack() as running:

        def start(server):
            (tmp_path / "nginx.conf").write_text(NGINX % (port := free_port(), server.url))
            command = [nginx, "-p", tmp_path, "-c", "nginx.conf", "-e", "stderr"]
            running.callback(running.enter_context(subprocess.Popen(command)).terminate)
            url = f"http://127.0.0.1:{port}/fraud"

            def answers():
                with suppress(httpx.TransportError):
                    return httpx.get(f"{url}/healthz", trust_env=False).is_success

            wait_for(answers)
            return url

        yield start
