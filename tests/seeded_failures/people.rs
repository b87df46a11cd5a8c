//! What people ask for, and the count of what became of it.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::support::*;

/// A person presses a button again if it still stands after this long, and then waits twice as long each time.
const PRESS_AGAIN: Duration = Duration::from_secs(2);
/// From the message for a turn that was interrupted three times.
const GAVE_UP: &str = "I gave up";

pub(super) struct People<'a> {
    world: &'a World,
    ids: Vec<String>,
    random: Rng,
    requests: Vec<Request>,
    effects_planned: usize,
    /// For each request for approval, when it was last pressed and how long to wait after that.
    pressed: HashMap<u64, (Instant, Duration)>,
}

/// A message, or a job that a message scheduled. Its turn first runs a command that appends `effect` to a file.
struct Request {
    person: String,
    script: String,
    effect: String,
    /// For a job, the script whose second call adds it.
    added_by: Option<String>,
}

impl<'a> People<'a> {
    pub(super) fn new(world: &'a World, random: Rng) -> Self {
        world.model.forget_requests();
        let ids = (10..22).map(|n| world.chat.user(n)).collect();
        Self { world, ids, random, requests: Vec::new(), effects_planned: 0, pressed: HashMap::new() }
    }

    pub(super) fn settings(&self) -> Value {
        json!({
            "channel.allow_from": self.ids,
            "agents.defaults.follow_ups": "queue",
            "permissions.rules": [{"tool": "exec", "args": {"command": "asked"}, "action": "ask"}],
        })
    }

    /// Sends messages, of which a third also schedule a job.
    pub(super) fn write(&mut self, count: usize) {
        for _ in 0..count {
            let person = self.random.choice(&self.ids).unwrap().clone();
            let (effect, command) = self.new_effect();
            let (mut steps, mut job) = (vec![command], None);
            if self.random.u8(..3) == 0 {
                let (effect, command) = self.new_effect();
                let script = self.world.model.script([command]);
                steps.push(call(
                    "cron",
                    json!({"action": "add", "at_seconds": self.random.u8(1..4), "message": script}),
                ));
                job = Some((script, effect));
            }
            let script = self.world.begin_as(&person, &self.world.chat.direct(&person), steps);
            let added_by = Some(script.clone());
            self.requests.extend(job.map(|(script, effect)| Request {
                person: person.clone(),
                script,
                effect,
                added_by,
            }));
            self.requests.push(Request { person, script, effect, added_by: None });
        }
    }

    fn new_effect(&mut self) -> (String, Step) {
        self.effects_planned += 1;
        let effect =
            format!("{}-{}", if self.random.u8(..6) == 0 { "asked" } else { "free" }, self.effects_planned);
        let command = exec(&format!("echo {effect} >> effects; sleep 0.{}", self.random.u8(..4)));
        (effect, command)
    }

    pub(super) fn approve(&mut self) {
        for person in &self.ids {
            for post in self.world.chat.posts(&self.world.chat.direct(person)) {
                let last = self.pressed.get(&post.id).copied();
                let is_due = last.is_none_or(|(at, pause)| at.elapsed() > pause);
                if post.button("Approve").is_some() && is_due {
                    self.world.chat.press(person, &post, "Approve");
                    self.pressed
                        .insert(post.id, (Instant::now(), last.map_or(PRESS_AGAIN, |(_, pause)| pause * 2)));
                }
            }
        }
    }

    pub(super) fn answered(&self) -> usize {
        let chat = &self.world.chat;
        self.requests.iter().filter(|each| chat.count(&chat.direct(&each.person), &each.answer()) > 0).count()
    }

    /// Fails the test with everything that was lost or happened twice.
    pub(super) fn check(&self, effects: &[String], failures: usize) {
        let said = self.world.postgres().query("SELECT text FROM transcript WHERE speaker IS NULL").concat();
        let mut faults = Vec::new();
        for request in &self.requests {
            let Request { script, effect, .. } = request;
            let runs = effects.iter().filter(|line| *line == effect).count();
            let results = self.world.model.results(script);
            // Only a call whose outcome the model was not told may be missing.
            let must_have_run = results.first().is_some_and(|result| !result.contains("unknown"));
            if runs > 1 || runs == 0 && must_have_run {
                faults.push(format!("the effect {effect} of {script} happened {runs} times: {results:?}"));
            }
            let turns = said.iter().filter(|text| **text == request.answer()).count();
            if turns > 1 {
                faults.push(format!("{script} had {turns} turns"));
            }
        }
        let (mut given_up, mut repeated) = (0, 0);
        for person in &self.ids {
            let posts = self.world.chat.posts(&self.world.chat.direct(person));
            let copies =
                |request: &Request| posts.iter().filter(|post| post.text == request.answer()).count();
            let due = Vec::from_iter(
                self.requests.iter().filter(|each| each.person == *person && self.is_due(each)),
            );
            let missing =
                Vec::from_iter(due.iter().filter(|each| copies(each) == 0).map(|each| &each.script));
            if missing.len() > posts.iter().filter(|post| post.text.contains(GAVE_UP)).count() {
                faults.push(format!("{person} heard nothing of {missing:?}"));
            }
            let messages = due.iter().filter(|each| each.added_by.is_none());
            if !messages
                .filter_map(|each| posts.iter().position(|post| post.text == each.answer()))
                .is_sorted()
            {
                faults.push(format!("{person} got answers out of order"));
            }
            given_up += missing.len();
            repeated += due.iter().map(|each| copies(each).saturating_sub(1)).sum::<usize>();
        }
        let jobs = self.requests.iter().filter(|each| each.added_by.is_some() && self.is_due(each)).count();
        let all = self.requests.len();
        eprintln!(
            "{all} requests, {jobs} jobs, {} effects, {given_up} turns given up, {repeated} answers sent again",
            effects.len()
        );
        assert!(faults.is_empty(), "{faults:#?}");
        // A send is repeated only if a failure came between it and its commit.
        assert!(repeated <= failures, "{repeated} answers were sent again");
        assert!(
            jobs > 0 && given_up * 10 < all && effects.len() * 2 > all,
            "too little was done to prove anything"
        );
    }

    /// A job is due unless its turn never learnt that it was added.
    fn is_due(&self, request: &Request) -> bool {
        let Some(parent) = &request.added_by else { return true };
        self.world
            .model
            .results(parent)
            .get(1)
            .is_some_and(|result| !result.contains("unknown") && !result.contains("the store failed"))
    }
}

impl Request {
    fn answer(&self) -> String {
        format!("done {}", self.script)
    }
}
