// A person at a real Chromium. As a program, `node browser.ts URL LOGIN` prints the address that the sign-in ends at.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { chromium } from "playwright-core";

export const CALLBACK_PORT = 30099;
const MAX_PAGES = 6;

/** Presses the first button of each page, as far as the client's callback or a page that has none. */
export async function signIn(start: string, login: string): Promise<{ url: URL; seen: string }> {
  const callback = createServer((_request, response) => response.end("Back at the client.")).listen(CALLBACK_PORT, "127.0.0.1");
  await once(callback, "listening");
  const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
  // The provider's own pages name a font on the internet.
  const args = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1, EXCLUDE *.cluster.local"];
  const browser = await chromium.launch({ executablePath, args });
  try {
    // Chromium does not read the file of the tests' authority. The MCP clients do check the certificates.
    const page = await browser.newPage({ ignoreHTTPSErrors: true });
    page.setDefaultTimeout(120_000);
    let seen = "";
    page.on("console", (message) => (seen += `${message.text()}\n`));
    await page.goto(start);
    for (let pages = 0; pages < MAX_PAGES; pages++) {
      seen += `${await page.innerText("body")}\n`;
      const button = page.locator("button").first();
      if (!(await button.count())) break;
      if (await page.locator("[name=login]").count()) {
        await page.fill("[name=login]", login);
        await page.fill("[name=password]", "anything");
      }
      await Promise.all([page.waitForEvent("load"), button.click()]);
    }
    return { url: new URL(page.url()), seen };
  } finally {
    await browser.close();
    callback.close();
  }
}

if (import.meta.main) console.log((await signIn(process.argv[2], process.argv[3])).url.href);
