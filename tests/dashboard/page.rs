//! The page in a browser. Starting one is slow, so each test follows a longer story.

use std::time::Duration;

use super::browser::Browser;
use super::*;

const MARKUP: &str = "<img src=x onerror=alert(1)>";

#[test]
fn the_owner_follows_a_turn_decides_on_calls_and_stops_work() {
    let world = World::started(asking());
    let mut browser = Browser::signed_in(&world);
    browser.sees("Nothing is running");
    browser.sees("Connected");

    let answer = say("The first words come early").paced(Duration::from_millis(1)).held();
    let job = world.begin([exec("echo ask-one > one"), exec("echo ask-two > two"), answer]);
    browser.sees("Needs approval");
    browser.go_to("Approvals");
    browser.sees("echo ask-one > one");
    browser.press("Approve");
    browser.sees("echo ask-two > two");
    browser.click(&format!("telegram:{}", world.direct.id));
    browser.sees(&job);
    browser.press("Deny");
    browser.fill("Reason", "not on a Friday");
    browser.run("await page.keyboard.press('Enter')");
    browser.sees("The first words come");
    assert_has(&world.model.results(&job)[1], "not on a Friday");
    assert_eq!((world.read("one").as_str(), world.exists("two")), ("ask-one\n", false));
    world.chat.post_with(&world.direct, "Approved by dashboard");
    world.chat.post_with(&world.direct, "Denied by dashboard");
    world.model.release();
    browser.sees("The first words come early");
    browser.no_longer_sees("Running");

    let sleep = unique_sleep();
    world.begin([exec(&sleep)]);
    browser.sees(&sleep);
    eventually("the command to start", || running(&sleep));
    browser.go_to("Overview");
    browser.press("Stop");
    browser.sees("Nothing is running");
    eventually("the command to end", || !running(&sleep));
    world.chat.post_with(&world.direct, "From the dashboard: Stopped.");

    world.turn([schedule("water the plants"), call("exec", json!({"command": sleep, "background": true}))]);
    browser.go_to("Jobs");
    browser.sees("water the plants");
    browser.press("Remove");
    browser.press("Remove the schedule");
    browser.sees("Nothing is scheduled");
    browser.press("Stop");
    browser.press("Stop the command");
    browser.sees("No background command is running");
    eventually("the background command to end", || !running(&sleep));
    world.chat.post_with(&world.direct, "From the dashboard: Removed the scheduled job");

    browser.go_to("Audit");
    browser.sees("echo ask-one");
    browser.fill("Sender", "dashboard");
    for action in ["sign_in", "approve", "deny", "stop_process", "remove_job"] {
        browser.sees(action);
    }
    browser.no_longer_sees("water the plants");
    browser.choose("Verdict", "Deny");
    browser.sees("No call matches");
    browser.run("await page.reload()");
    browser.sees("No call matches");
}

#[test]
fn markup_shows_as_text_and_a_turn_is_found_and_undone() {
    let world = World::started(asking());
    let file = format!("{MARKUP}.txt");
    world.write("output", "<script>alert(2)</script>");
    world
        .turn([call("write_file", json!({"path": file, "content": "<b>content</b>\n"})), exec("cat output")]);
    world.turn([call("write_file", json!({"path": "later", "content": "stays"}))]);
    world.ask(&format!("Grüße {MARKUP}"));
    world.turn_as(&world.friend, &world.chat.direct(&world.friend), []);
    let mut browser = Browser::signed_in(&world);

    browser.go_to("Usage");
    browser.sees("By model");
    browser.sees(&world.friend);
    browser.go_to("Conversations");
    browser.sees("done job");
    browser.fill("Search", "nowhere");
    browser.sees("No conversation matches");
    browser.fill("Search", "GRÜßE <img");
    browser.click(MARKUP);
    browser.click("cat output");
    browser.sees("<script>alert(2)</script>");
    browser.sees(&format!("Grüße {MARKUP}"));
    browser.click("File changes");
    browser.sees("+<b>content</b>");
    browser.sees(&format!("b/{file}"));
    assert_eq!(browser.run("return page.locator('main :is(img, script), .diff b').count()"), 0);

    browser.press("Undo this turn");
    browser.press("Undo");
    browser.sees("From the dashboard: I took back the turn's changes.");
    world.chat.post_with(&world.direct, "From the dashboard: I took back");
    assert_eq!((world.exists(&file), world.exists("later")), (false, true));

    browser.run("await page.setViewportSize({width: 360, height: 700})");
    let overflow = "document.documentElement.scrollWidth > document.documentElement.clientWidth";
    assert_eq!(browser.run(&format!("return page.evaluate('{overflow}')")), false);
}

#[test]
fn the_page_outlasts_a_stopped_gateway_and_asks_for_a_new_link_when_its_session_ends() {
    let mut world = World::started(json!({}));
    let mut browser = Browser::signed_in(&world);
    assert_lacks(browser.run("return page.url()").as_str().unwrap(), "code");
    assert_eq!(browser.run("return page.context().cookies()"), json!([]));

    world.stop(Signal::TERM);
    browser.sees("The connection to the gateway is lost");
    browser.go_to("Approvals");
    browser.sees("This could not be loaded");
    world.restart();
    browser.sees("Nothing needs approval");
    browser.no_longer_sees("The connection to the gateway is lost");
    browser.expect_failed_requests("net::ERR_");

    let unused = link(&world);
    world.cli(&["dashboard", "--sign-out"]);
    browser.sees("Your session has ended");
    browser.open(&unused);
    browser.sees("That link was used already, or has expired");
    browser.open(&link(&world));
    browser.sees("Running and waiting");
    browser.expect_failed_requests("401");
}
