//! Taking messages in.

use super::sql::{Db, Json, params};
use super::{
    Address, Command, ConversationId, Damaged, Holder, Input, Origin, Person, Place, Queue, Result, Store,
    TurnId, lease, now,
};

const MAX_WAITING: i64 = 100;
const MARK_SEEN: &str = "INSERT INTO seen VALUES (?, ?, ?, ?) ON CONFLICT DO NOTHING";

#[derive(Clone)]
pub(crate) struct Arrival {
    pub(crate) bot: String,
    pub(crate) message_id: String,
    pub(crate) address: Address,
    pub(crate) place: Place,
    pub(crate) cursor: Option<String>,
    pub(crate) reply_token: Option<String>,
    /// It does not address the bot, so it is admitted only to a conversation that exists.
    pub(crate) unaddressed: bool,
    /// It was written over a day ago, so its reply token must not displace that of a newer message.
    pub(crate) is_late: bool,
    pub(crate) origin: Origin,
    pub(crate) sender: Person,
    pub(crate) input: Input,
    pub(crate) queue: Queue,
}

/// An arrival that has become a turn.
pub(crate) struct Admitted {
    pub(crate) conversation: ConversationId,
    pub(crate) address: Address,
    /// The turn to wake the conversation for, and its queue.
    pub(crate) turn: TurnId,
    pub(crate) queue: Queue,
    /// It is behind another turn, and its sender has not been told so.
    pub(crate) waits: bool,
    pub(crate) has_reply_token: bool,
}

impl Store {
    /// Makes a turn of each arrival that is new, and says where they went.
    pub(crate) async fn admit(&self, arrivals: Vec<Arrival>) -> Result<Vec<Admitted>> {
        let holder = self.shared.holder;
        self.milestone(move |db| {
            arrivals.into_iter().filter_map(|each| admit(db, holder, each).transpose()).collect()
        })
        .await
    }

    /// Keeps a message that was dealt with elsewhere from ever being admitted.
    pub(crate) async fn mark_seen(&self, channel: &str, bot: &str, chat: String, id: String) -> Result<()> {
        let bot = format!("{channel}:{bot}");
        self.write(move |db| db.run(MARK_SEEN, params![bot, chat, id, now()]).map(drop)).await
    }

    /// Those of a chat's messages that were admitted.
    pub(crate) async fn seen_among(
        &self,
        address: &Address,
        bot: &str,
        ids: Vec<String>,
    ) -> Result<Vec<String>> {
        let sql = "SELECT message FROM seen
                   WHERE bot = ? AND chat = ? AND message IN (SELECT value FROM json_each(?))";
        let (bot, chat) = (format!("{}:{bot}", address.channel), address.chat.clone());
        self.read(move |db| db.all(sql, params![bot, chat, Json(ids)], |row| row.get(0))).await
    }

    /// The chats that have a cursor, the most recently active first.
    pub(crate) async fn cursors(&self, channel: String) -> Result<Vec<(String, Place, String)>> {
        let sql = "SELECT chat, place, cursor, id FROM conversations
                   WHERE channel = ? AND cursor IS NOT NULL ORDER BY active_at DESC";
        self.read_past_damage(move |db| {
            db.all(sql, params![channel], |row| {
                Damaged::Conversation(row.get("id")?)
                    .unless(|| Ok((row.get(0)?, row.json("place")?, row.get(2)?)))
            })
        })
        .await
    }

    /// Carries a chat's conversations over to its new id, unless they have begun again there.
    pub(crate) async fn move_chat(&self, channel: String, from: String, to: String) -> Result<()> {
        let sql = "UPDATE conversations SET chat = ?3 WHERE channel = ?1 AND chat = ?2
                   AND thread NOT IN (SELECT thread FROM conversations WHERE channel = ?1 AND chat = ?3)";
        self.write(move |db| db.run(sql, params![channel, from, to]).map(drop)).await
    }
}

fn admit(db: &Db, holder: Holder, arrival: Arrival) -> Result<Option<Admitted>> {
    let Address { channel, chat, thread } = &arrival.address;
    let thread = thread.as_deref().unwrap_or_default();
    let find = "SELECT id, lease_holder FROM conversations WHERE channel = ? AND chat = ? AND thread = ?";
    let known = db.first(find, params![channel, chat, thread], |row| {
        Ok((row.get::<ConversationId>(0)?, lease::holder(row)?))
    })?;
    if arrival.unaddressed && known.is_none() {
        return Ok(None);
    }
    let bot = format!("{channel}:{}", arrival.bot);
    if db.run(MARK_SEEN, params![bot, chat, arrival.message_id, now()])? == 0 {
        return Ok(None);
    }
    let conversation = if let Some((id, _)) = known {
        let touch =
            "UPDATE conversations SET active_at = ?, place = ?, cursor = coalesce(?, cursor) WHERE id = ?";
        db.run(touch, params![now(), Json(arrival.place), arrival.cursor, id])?;
        id
    } else {
        let create = "INSERT INTO conversations (channel, chat, thread, place, cursor, active_at)
                      VALUES (?, ?, ?, ?, ?, ?)";
        ConversationId(
            db.insert(create, params![channel, chat, thread, Json(arrival.place), arrival.cursor, now()])?,
        )
    };
    if let Some(token) = &arrival.reply_token {
        let sql = "UPDATE conversations SET reply_token = ? WHERE id = ? AND (? = 0 OR reply_token IS NULL)";
        db.run(sql, params![token, conversation, arrival.is_late])?;
    }
    lease::assign(db, holder, (conversation, channel), known.and_then(|(_, holder)| holder))?;
    let count = "SELECT count(*) FROM turns WHERE conversation = ? AND urgent = 0";
    let ahead: i64 = db.scalar(count, params![conversation])?;
    // The first turn is running, not waiting.
    let busy = arrival.queue == Queue::Ordinary && ahead > MAX_WAITING;
    let (input, mut queue) = if busy {
        let why =
            format!("I am busy: {MAX_WAITING} messages are waiting here. Please send that again later.");
        (Input::Command(Command::Decline { why }), Queue::Urgent)
    } else {
        (arrival.input, arrival.queue)
    };
    let mut turn = enqueue(db, conversation, queue, &arrival.sender, &input)?;
    arrival.origin.save(db, turn)?;
    let pending = "SELECT EXISTS (SELECT 1 FROM approvals a JOIN turns t ON t.id = a.turn
                   WHERE t.conversation = ? AND a.decision IS NULL AND t.stopped = 0)";
    if queue == Queue::Ordinary
        && ahead > 0
        && !arrival.unaddressed
        && db.scalar(pending, params![conversation])?
    {
        queue = Queue::Urgent;
        turn = enqueue(db, conversation, queue, &arrival.sender, &Input::Command(Command::RemindOfApproval))?;
        arrival.origin.save(db, turn)?;
    }
    let (waits, has_reply_token) = (queue == Queue::Ordinary && ahead > 0, arrival.reply_token.is_some());
    Ok(Some(Admitted { conversation, queue, turn, address: arrival.address, waits, has_reply_token }))
}

/// Adds a turn. Unless a job began it, it keeps the reply token of the message that was just admitted.
pub(super) fn enqueue(
    db: &Db,
    conversation: ConversationId,
    queue: Queue,
    sender: &Person,
    input: &Input,
) -> Result<TurnId> {
    let sql = "INSERT INTO turns (conversation, urgent, at, sender, input, is_command, job, reply_token)
               SELECT id, ?2, ?3, ?4, ?5, ?6, ?7, CASE WHEN ?8 = 0 THEN reply_token END
               FROM conversations WHERE id = ?1";
    let (is_urgent, is_command) = (queue == Queue::Urgent, matches!(input, Input::Command(_)));
    let job = if let Input::Scheduled { job, .. } = input { Some(job) } else { None };
    db.notify_others();
    db.insert(
        sql,
        params![
            conversation,
            is_urgent,
            now(),
            Json(sender),
            Json(input),
            is_command,
            job,
            input.is_automatic()
        ],
    )
    .map(TurnId)
}
