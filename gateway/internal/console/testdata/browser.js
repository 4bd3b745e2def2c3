// A person at a keyboard in front of headless Chromium. console_test.go starts the servers.

import assert from "node:assert/strict";
import { after } from "node:test";
import { chromium } from "playwright-core";

/** @typedef {import("playwright-core").Page} Page */

const browser = await chromium.launch({ executablePath: process.env.CHROMIUM });
after(() => browser.close());

/**
 * Opens a page, and fails the test if a script throws, the policy is violated, a dialog pops up, or anything is asked of
 * another origin.
 * @param {import("node:test").TestContext} t
 * @param {string} url
 */
export async function visit(t, url) {
  const context = await browser.newContext({ colorScheme: "light" });
  context.setDefaultTimeout(60e3); // only ends a test that would hang
  /** @type {string[]} */
  const faults = [];
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  const page = await context.newPage();
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("dialog", (dialog) => faults.push(dialog.message()));
  page.on("request", (request) => new URL(request.url()).origin === new URL(url).origin || faults.push(request.url()));
  page.on("console", (message) => {
    const expected = /status of 40[0134]|net::ERR_FAILED/; // refusals, and what tests cut off
    if (message.type() === "error" && !expected.test(message.text())) faults.push(message.text());
  });
  await page.goto(url);
  return page;
}

/**
 * Tabs to a control, which proves that the keyboard reaches it.
 * @param {import("playwright-core").Locator} control
 */
export async function tabTo(control) {
  await control.waitFor();
  for (let presses = 0; !(await control.evaluate((e) => e === document.activeElement)); presses++) {
    assert.ok(presses < 60, `the keyboard does not reach ${control}`);
    await control.page().keyboard.press("Tab");
  }
}

/**
 * @param {Page} page
 * @param {"button" | "link"} role
 * @param {string | RegExp} name
 */
export async function press(page, role, name) {
  await tabTo(page.getByRole(role, { name, exact: true }));
  await page.keyboard.press("Enter");
}

/**
 * Waits until an element shows all of the texts.
 * @param {Page} page
 * @param {string} selector
 * @param {...(string | RegExp)} texts
 */
export async function sees(page, selector, ...texts) {
  const matching = texts.reduce((found, hasText) => found.filter({ hasText }), page.locator(selector).filter({ visible: true }));
  await matching
    .first()
    .waitFor()
    .catch(async () => assert.fail(`no ${selector} has ${texts.join(", ")} in:\n${await page.locator("body").innerText()}`));
}
