//! Headless Chromium, through `driver.js`. Elements are found as a person finds them: by role, label and text.

use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::support::wait::patience;
use crate::support::*;

/// Dropping it fails the test if the page has logged an error.
pub(super) struct Browser {
    driver: Child,
    answers: BufReader<ChildStdout>,
}

impl Browser {
    pub(super) fn signed_in(world: &World) -> Self {
        let mut driver = Command::new("node")
            .arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/dashboard/driver.js"))
            .arg(chromium())
            .arg(patience().as_millis().to_string())
            .env("HOME", &world.root)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("node is installed; tests/run does that");
        let mut browser = Self { answers: BufReader::new(driver.stdout.take().unwrap()), driver };
        browser.open(&super::link(world));
        browser.sees("Running and waiting");
        browser
    }

    /// Runs the body of an async function of Playwright's `page`, and returns its result.
    #[track_caller]
    pub(super) fn run(&mut self, code: &str) -> Value {
        writeln!(self.driver.stdin.as_ref().unwrap(), "{}", json!(code)).unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        let answer: Value =
            serde_json::from_str(&line).expect("the driver answers; tests/run installs its packages");
        assert!(answer["error"].is_null(), "{code}\n{}", answer["error"].as_str().unwrap());
        answer["value"].clone()
    }

    #[track_caller]
    pub(super) fn open(&mut self, url: &str) {
        self.run(&format!("await page.goto({})", json!(url)));
    }

    #[track_caller]
    pub(super) fn go_to(&mut self, view: &str) {
        self.run(&format!(
            "await page.getByRole('navigation').getByRole('link', {{name: {}}}).click()",
            json!(view)
        ));
    }

    #[track_caller]
    pub(super) fn press(&mut self, button: &str) {
        self.run(&format!(
            "await page.getByRole('button', {{name: {}, exact: true}}).last().click()",
            json!(button)
        ));
    }

    #[track_caller]
    pub(super) fn click(&mut self, text: &str) {
        self.run(&format!("await {}.click()", visible(text)));
    }

    #[track_caller]
    pub(super) fn fill(&mut self, label: &str, text: &str) {
        self.run(&format!("await page.getByLabel({}).fill({})", json!(label), json!(text)));
    }

    #[track_caller]
    pub(super) fn choose(&mut self, label: &str, option: &str) {
        self.run(&format!(
            "await page.getByLabel({}).selectOption({{label: {}}})",
            json!(label),
            json!(option)
        ));
    }

    #[track_caller]
    pub(super) fn sees(&mut self, text: &str) {
        self.run(&format!("await {}.waitFor()", visible(text)));
    }

    #[track_caller]
    pub(super) fn no_longer_sees(&mut self, text: &str) {
        self.run(&format!("await {}.waitFor({{state: 'detached'}})", visible(text)));
    }

    /// Chromium itself logs each request that fails, whatever the page makes of it. There must be some with this
    /// cause, and they are then excused.
    #[track_caller]
    pub(super) fn expect_failed_requests(&mut self, cause: &str) {
        let errors = self.errors();
        let is_expected =
            |error: &String| error.starts_with("Failed to load resource") && error.contains(cause);
        assert!(!errors.is_empty() && errors.iter().all(is_expected), "{errors:#?}");
    }

    fn errors(&mut self) -> Vec<String> {
        serde_json::from_value(self.run("return errors.splice(0)")).unwrap()
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let errors = if std::thread::panicking() { Vec::new() } else { self.errors() };
        // This closes its input, and so the browser.
        let _ = self.driver.wait();
        assert!(errors.is_empty(), "the console has errors: {errors:#?}");
    }
}

fn visible(text: &str) -> String {
    format!("page.getByText({}).filter({{visible: true}}).first()", json!(text))
}

fn chromium() -> PathBuf {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let names = ["chromium", "chromium-browser", "google-chrome"];
    let mut candidates = std::env::split_paths(&path).flat_map(|folder| names.map(|name| folder.join(name)));
    candidates.find(|file| file.exists()).expect("chromium is installed; tests/run does that")
}
