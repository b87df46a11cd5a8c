//! Taking messages in.

use rusqlite::{Connection, params};

use super::{
    Address, Command, ConversationId, Damaged, Holder, Input, Json, Origin, Person, Place, Queue, Result,
    Store, TurnId, all, first, json, now, run, scalar,
};

const MAX_WAITING: i64 = 100;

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
        let (sql, bot) = ("INSERT OR IGNORE INTO seen VALUES (?, ?, ?, ?)", format!("{channel}:{bot}"));
        self.write(move |db| run(db, sql, params![bot, chat, id, now()]).map(drop)).await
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
        self.read(move |db| all(db, sql, params![bot, chat, Json(ids)], |row| row.get(0))).await
    }

    /// The chats that have a cursor, the most recently active first.
    pub(crate) async fn cursors(&self, channel: String) -> Result<Vec<(String, Place, String)>> {
        let sql = "SELECT chat, place, cursor, id FROM conversations
                   WHERE channel = ? AND cursor IS NOT NULL ORDER BY active_at DESC";
        self.read_past_damage(move |db| {
            all(db, sql, [channel], |row| {
                Damaged::Conversation(row.get("id")?)
                    .unless(|| Ok((row.get(0)?, json(row, "place")?, row.get(2)?)))
            })
        })
        .await
    }

    /// Carries a chat's conversations over to its new id, unless they have begun again there.
    pub(crate) async fn move_chat(&self, channel: String, from: String, to: String) -> Result<()> {
        let sql = "UPDATE OR IGNORE conversations SET chat = ?3 WHERE channel = ?1 AND chat = ?2";
        self.write(move |db| run(db, sql, [channel, from, to]).map(drop)).await
    }
}

fn admit(db: &Connection, holder: Holder, arrival: Arrival) -> rusqlite::Result<Option<Admitted>> {
    let Address { channel, chat, thread } = &arrival.address;
    let thread = thread.as_deref().unwrap_or_default();
    let find = "SELECT id FROM conversations WHERE channel = ? AND chat = ? AND thread = ?";
    let known = first(db, find, params![channel, chat, thread], |row| row.get::<_, ConversationId>(0))?;
    if arrival.unaddressed && known.is_none() {
        return Ok(None);
    }
    let bot = format!("{channel}:{}", arrival.bot);
    if run(
        db,
        "INSERT OR IGNORE INTO seen VALUES (?, ?, ?, ?)",
        params![bot, chat, arrival.message_id, now()],
    )? == 0
    {
        return Ok(None);
    }
    let conversation = if let Some(id) = known {
        let touch =
            "UPDATE conversations SET active_at = ?, place = ?, cursor = coalesce(?, cursor) WHERE id = ?";
        run(db, touch, params![now(), Json(arrival.place), arrival.cursor, id])?;
        id
    } else {
        let create = "INSERT INTO conversations (channel, chat, thread, place, cursor, active_at)
                      VALUES (?, ?, ?, ?, ?, ?)";
        run(db, create, params![channel, chat, thread, Json(arrival.place), arrival.cursor, now()])?;
        ConversationId(db.last_insert_rowid())
    };
    if let Some(token) = &arrival.reply_token {
        let sql = "UPDATE conversations SET reply_token = ? WHERE id = ? AND (NOT ? OR reply_token IS NULL)";
        run(db, sql, params![token, conversation, arrival.is_late])?;
    }
    // Taking the lease here spares the turn a commit.
    holder.take(db, conversation)?;
    let count = "SELECT count(*) FROM turns WHERE conversation = ? AND urgent = 0";
    let ahead: i64 = scalar(db, count, [conversation])?;
    // The first turn is running, not waiting.
    let busy = arrival.queue == Queue::Ordinary && ahead > MAX_WAITING;
    let (input, mut queue) = if busy {
        let why =
            format!("I am busy: {MAX_WAITING} messages are waiting here. Please send that again later.");
        (Input::Command(Command::Decline { why }), Queue::Urgent)
    } else {
        (arrival.input, arrival.queue)
    };
    enqueue(db, conversation, queue, &arrival.sender, &input)?;
    let mut turn = TurnId(db.last_insert_rowid());
    arrival.origin.save(db, turn)?;
    let pending = "SELECT EXISTS (SELECT 1 FROM approvals a JOIN turns t ON t.id = a.turn
                   WHERE t.conversation = ? AND a.decision IS NULL AND NOT t.stopped)";
    if queue == Queue::Ordinary && !arrival.unaddressed && scalar(db, pending, [conversation])? {
        queue = Queue::Urgent;
        enqueue(db, conversation, queue, &arrival.sender, &Input::Command(Command::RemindOfApproval))?;
        turn = TurnId(db.last_insert_rowid());
        arrival.origin.save(db, turn)?;
    }
    let (waits, has_reply_token) = (queue == Queue::Ordinary && ahead > 0, arrival.reply_token.is_some());
    Ok(Some(Admitted { conversation, queue, turn, address: arrival.address, waits, has_reply_token }))
}

/// Adds a turn. Unless a job began it, it keeps the reply token of the message that was just admitted.
pub(super) fn enqueue(
    db: &Connection,
    conversation: ConversationId,
    queue: Queue,
    sender: &Person,
    input: &Input,
) -> rusqlite::Result<()> {
    let sql = "INSERT INTO turns (conversation, urgent, at, sender, input, is_command, job, reply_token)
               SELECT id, ?2, ?3, ?4, ?5, ?6, ?7, CASE WHEN NOT ?8 THEN reply_token END
               FROM conversations WHERE id = ?1";
    let (is_urgent, is_command) = (queue == Queue::Urgent, matches!(input, Input::Command(_)));
    let job = if let Input::Scheduled { job, .. } = input { Some(job) } else { None };
    run(
        db,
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
    .map(drop)
}
