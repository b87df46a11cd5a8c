//! The terminal chat of one message.

#![cfg(feature = "terminal")]

use std::sync::{Arc, Mutex};

use operator_channels::{
    Channel, Chat, Error, Event, Identity, Inbox, KnownChat, Message, NotStored, Outbound, Part, Place, Tone,
    terminal_once,
};

/// Replies to everything in one tone.
struct Bot {
    channel: Box<dyn Channel>,
    tone: Tone,
    heard: Mutex<Vec<Event>>,
}

#[async_trait::async_trait]
impl Inbox for Bot {
    fn connected(&self, bot: &Identity) {
        assert_eq!(bot.id, "terminal");
    }

    async fn deliver(&self, events: Vec<Event>) -> Result<(), NotStored> {
        self.heard.lock().unwrap().extend(events);
        Ok(())
    }

    async fn known_chats(&self) -> Result<Vec<KnownChat>, NotStored> {
        Ok(Vec::new())
    }

    async fn settled(&self, chat: &Chat) {
        let part = Part::new(String::new(), String::new());
        let reply = Outbound::new(&part, self.tone);
        self.channel.send(chat, &reply, "key").await.unwrap();
    }
}

async fn chat_once(tone: Tone) -> (Message, Result<(), Error>) {
    let bot = Arc::new(Bot { channel: terminal_once("desk", "hello"), tone, heard: Mutex::default() });
    let outcome = bot.channel.listen(bot.clone()).await;
    let heard = bot.heard.lock().unwrap();
    let [Event::Message(message)] = &heard[..] else { panic!("heard {heard:?}") };
    (message.clone(), outcome)
}

#[tokio::test]
async fn the_message_is_delivered_once_and_a_failure_fails_the_run() {
    let (first, answered) = chat_once(Tone::Answer).await;
    let (second, failed) = chat_once(Tone::Failure).await;
    assert_eq!((&*first.text, &*first.chat.id, &*first.sender.id), ("hello", "desk", "terminal"));
    assert_eq!(first.place, Place::Direct);
    assert_ne!(first.id, second.id);
    assert_eq!((answered, failed), (Ok(()), Err(Error::Refused(String::new()))));
}
