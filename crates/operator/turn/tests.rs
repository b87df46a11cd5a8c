//! The loop with a scripted model and a real store, and no chat platform or network.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::json;
use tempfile::TempDir;

use super::*;
use crate::config::{Role, Source};
use crate::history::{Call, Entry};
use crate::models::{Answer, Fault, Model, Models, OnText, Request};
use crate::store::{Address, Arrival, Content, Person, Place, Store};

#[derive(Clone, Default)]
struct Script {
    answers: Arc<Mutex<VecDeque<Answer>>>,
    /// The newest history entry of each request.
    asked: Arc<Mutex<Vec<Entry>>>,
}

#[async_trait]
impl Model for Script {
    fn name(&self) -> &str {
        "script"
    }

    fn room(&self) -> usize {
        100_000
    }

    async fn refresh_room(&self) {}

    async fn ask(&self, request: Request<'_>, _: OnText<'_>) -> Result<Answer, Fault> {
        self.asked.lock().unwrap().extend(request.history.last().cloned());
        Ok(self.answers.lock().unwrap().pop_front().expect("the script has another answer"))
    }
}

#[async_trait]
impl Chat for Renderer {
    fn renderer(&self) -> &Renderer {
        self
    }

    async fn read_thread(&self, _: &Agent, _: &crate::store::Turn) -> Result<ThreadContext, StoreError> {
        unreachable!("these tests have no threads")
    }

    async fn download(&self, _: &str, _: u64) -> Result<Vec<u8>, DownloadError> {
        Err(DownloadError::TooLarge)
    }
}

struct Fixture {
    folder: TempDir,
    agent: CurrentAgent,
    script: Script,
}

impl Fixture {
    fn new(rules: serde_json::Value, answers: impl IntoIterator<Item = Answer>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let settings = json!({
            "agents": {"defaults": {"workspace": "workspace"}},
            "gateway": {"state_dir": "state"},
            "permissions": {"rules": rules},
        });
        let file = folder.path().join("config.json");
        std::fs::write(&file, settings.to_string()).unwrap();
        let config = Source { file: Some(file), tools: Vec::new() }.load(Role::Local).unwrap();
        let store = Store::open(&config.gateway.state_dir, None).unwrap();
        let script = Script::default();
        script.answers.lock().unwrap().extend(answers);
        let models = Models::only(Box::new(script.clone()));
        let agent = CurrentAgent::new(Agent { models, ..Agent::new(config, Role::Local, store, None) });
        Self { folder, agent, script }
    }

    /// Admits `text`, works through both queues, and returns what the chat would be sent.
    async fn send(&self, text: &str) -> Vec<String> {
        let store = self.agent.get().store.clone();
        let message = || Input::Message { text: text.into(), attachments: Vec::new(), images: Vec::new() };
        let input = commands::parse(text).unwrap_or_else(message);
        let arrival = Arrival {
            bot: "bot".into(),
            message_id: text.into(),
            address: Address { channel: "test".into(), chat: "chat".into(), thread: None },
            place: Place::Direct,
            cursor: None,
            reply_token: None,
            unaddressed: false,
            is_late: false,
            origin: Default::default(),
            sender: Person { platform: "test".into(), id: "1".into(), username: None, display_name: None },
            queue: commands::queue_for(&input),
            input,
        };
        let conversation =
            Conversation::new(store.admit(vec![arrival]).await.unwrap()[0].conversation, "test".into());
        let render = Arc::new(|text: &str| {
            Vec::from_iter((!text.is_empty()).then(|| (text.to_owned(), text.to_owned())))
        });
        let chat = Renderer {
            render,
            max_upload: 0,
            max_parts: 10,
            has_buttons: true,
            has_captions: true,
            command_prefix: '/',
        };
        for queue in [Queue::Urgent, Queue::Ordinary] {
            while run_first(&self.agent, &conversation, &chat, queue).await.unwrap() {}
        }
        let mut sent = Vec::new();
        while let Some(entry) = store.next_outbox_entry(conversation.id).await.unwrap() {
            store.mark_sent(std::slice::from_ref(&entry), None).await.unwrap();
            if let Content::Text { plain, .. } | Content::Prompt { plain, .. } = entry.content {
                sent.push(plain);
            }
        }
        sent
    }

    fn note(&self) -> Option<String> {
        std::fs::read_to_string(self.folder.path().join("workspace/note")).ok()
    }
}

fn says(text: &str) -> Answer {
    Answer { text: text.into(), ..Answer::default() }
}

fn appends_to_note() -> Answer {
    let arguments = json!({"path": "note", "content": "x"}).to_string();
    Answer {
        calls: vec![Call { id: "1".into(), name: "append_file".into(), arguments }],
        ..Answer::default()
    }
}

#[tokio::test]
async fn a_call_is_made_and_its_result_goes_back_to_the_model() {
    let fixture = Fixture::new(json!([]), [appends_to_note(), says("Noted.")]);
    assert_eq!(fixture.send("take a note").await, ["Noted."]);
    assert_eq!(fixture.note().unwrap(), "x");
    assert!(matches!(fixture.script.asked.lock().unwrap()[..], [Entry::User { .. }, Entry::Tool { .. }]));
}

#[tokio::test]
async fn a_turn_waits_for_its_approval_and_then_goes_on() {
    let fixture = Fixture::new(json!([{"tool": "*", "action": "ask"}]), [appends_to_note(), says("Noted.")]);
    assert!(fixture.send("take a note").await[0].contains("Approval needed"));
    assert_eq!(fixture.note(), None);
    assert_eq!(fixture.send("/approve").await.last().unwrap(), "Noted.");
    assert_eq!(fixture.note().unwrap(), "x");
}

#[tokio::test]
async fn a_step_that_is_committed_again_changes_nothing() {
    let fixture = Fixture::new(json!([{"tool": "*", "action": "ask"}]), [appends_to_note()]);
    fixture.send("take a note").await;
    let (store, conversation) = (&fixture.agent.get().store, "1".parse().unwrap());
    let load = async || store.next_turn(conversation, Queue::Ordinary).await.unwrap().unwrap();
    let (mut first, mut repeated) = (load().await, load().await);
    let adding = |position| crate::store::Step {
        history: vec![(position, Some(Entry::said("x")))],
        ..Default::default()
    };
    store.commit_step(&mut first, adding(10)).await.unwrap();
    store.commit_step(&mut repeated, adding(11)).await.unwrap_err();
    assert_eq!(load().await.history.last().unwrap().0, 10);
}
