"""Fixtures that open pages in headless Chromium."""

import os
import shutil

import pytest
lazy from playwright.sync_api import sync_playwright


@pytest.fixture(scope="module")
def browser():
    """Started for each module, because Playwright occupies the thread's event loop while it runs."""
    executable = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if executable is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable)


@pytest.fixture
def page_opener(browser):
    """`page_opener(path_or_url, width)` opens a page. A console error or a request to another origin fails the test."""
    errors, pages = [], []

    def open_page(path_or_url, width=1200):
        url = path_or_url if isinstance(path_or_url, str) else path_or_url.resolve().as_uri()
        allowed_prefix = "/".join(url.split("/")[:3]) + "/" if url.startswith("http") else url

        def block_external_request(route):
            if route.request.url.startswith(allowed_prefix):
                route.continue_()
            else:
                errors.append(f"request for {route.request.url}")
                route.abort()

        page = browser.new_page(viewport={"width": width, "height": 900})
        pages.append(page)
        page.route("**/*", block_external_request)
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.goto(url)
        return page

    yield open_page
    for page in pages:
        page.close()
    assert not errors
