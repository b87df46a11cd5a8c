// Lets a Rust test drive Chromium. Each line of input is a JSON string with the body of an async function of `page`,
// and each line of output is {"value": ...} or {"error": "..."}.

import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const [executablePath, patienceMs] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
const page = await browser.newPage();
page.setDefaultTimeout(Number(patienceMs));

const errors = [];
page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
page.on("pageerror", (error) => errors.push(String(error)));

const AsyncFunction = (async () => {}).constructor;
for await (const line of createInterface({ input: process.stdin })) {
  const answer = await new AsyncFunction("page", "errors", JSON.parse(line))(page, errors).then(
    (value) => ({ value }),
    async (error) => ({ error: `${error}\nThe page shows:\n${await page.innerText("body")}` }),
  );
  console.log(JSON.stringify(answer));
}
await browser.close();
