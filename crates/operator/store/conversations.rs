//! Listing and searching the conversations.

use super::sql::{Db, Row, params};
use super::window::{Page, Window};
use super::{Address, ConversationId, Millis, Person, Place, Result, Store, TurnId};

/// Selects the rows of all threads in the chat of the conversation `?1`, or every row if that is NULL.
pub(super) const IN_CHAT: &str = "(?1 IS NULL OR conversation IN (SELECT other.id FROM conversations own
    JOIN conversations other USING (channel, chat) WHERE own.id = ?1))";

const SUMMARIES: &str = "SELECT c.id, c.channel, c.chat, c.thread, c.place, c.active_at,
        (SELECT speaker FROM transcript WHERE conversation = c.id AND speaker IS NOT NULL ORDER BY id DESC LIMIT 1) AS person,
        (SELECT substr(text, 1, 2000) FROM transcript WHERE conversation = c.id AND kind != 'call' ORDER BY id DESC LIMIT 1) AS words,
        (SELECT sender FROM turns WHERE conversation = c.id AND urgent = 0 ORDER BY id LIMIT 1) AS sender
    FROM conversations c";

pub(crate) struct ConversationSummary {
    pub(crate) id: ConversationId,
    pub(crate) address: Address,
    pub(crate) place: Place,
    pub(crate) active_at: Millis,
    /// Who wrote last.
    pub(crate) person: Option<String>,
    /// Their first 2,000 characters.
    pub(crate) last_words: Option<String>,
}

/// The newest entry of a conversation that a search has matched.
pub(crate) struct Found {
    pub(crate) conversation: ConversationSummary,
    pub(crate) entry: i64,
    pub(crate) at: Millis,
    pub(crate) text: String,
}

impl Store {
    /// The most recently active first. `before` is the time and the id of the last one on the previous page.
    pub(crate) async fn conversation_page(
        &self,
        before: Option<(Millis, ConversationId)>,
        limit: u32,
    ) -> Result<Vec<ConversationSummary>> {
        let sql = format!(
            "{SUMMARIES} WHERE (c.active_at, c.id) < (?, ?) ORDER BY c.active_at DESC, c.id DESC LIMIT ?"
        );
        let (at, id) = before.unwrap_or((Millis::MAX, ConversationId(i64::MAX)));
        self.read_aside(move |db| db.all(&sql, params![at, id, limit], read)).await
    }

    /// `name` is a conversation's id, or its address as it is displayed.
    pub(crate) async fn find_conversation(&self, name: String) -> Result<Option<ConversationSummary>> {
        self.read_aside(move |db| {
            if let Ok(id) = name.parse() {
                return summary(db, id);
            }
            let (channel, rest) = name.split_once(':').unwrap_or_default();
            // The id of a chat may hold a colon itself.
            let splits = rest.match_indices(':').map(|(at, _)| (&rest[..at], &rest[at + 1..]));
            let sql = format!("{SUMMARIES} WHERE c.channel = ? AND c.chat = ? AND c.thread = ?");
            let find = |(chat, thread): (&str, &str)| {
                db.first(&sql, params![channel, chat, thread], read).transpose()
            };
            [(rest, "")].into_iter().chain(splits).find_map(find).transpose()
        })
        .await
    }

    /// Shows `matches` the text, the speaker and the address of each entry in one [`Window`] of all transcripts.
    pub(crate) async fn search_conversations(
        &self,
        matches: impl Fn(&str) -> bool + Send + 'static,
        before: Option<i64>,
        limit: usize,
    ) -> Result<Page<Found>> {
        let sql = "SELECT t.id, t.conversation, t.at, t.speaker, substr(t.text, 1, 20000) AS text, c.channel, c.chat, c.thread
                   FROM transcript t CROSS JOIN conversations c ON c.id = t.conversation
                   WHERE t.id BETWEEN ? AND ? ORDER BY t.id DESC";
        self.read_aside(move |db| {
            let window = Window::before(db, "transcript", before)?;
            let mut hits: Vec<(ConversationId, i64, Millis, String)> = Vec::new();
            db.each(sql, params![window.first, window.last], &mut |row| {
                let conversation = row.get("conversation")?;
                if hits.len() == limit || hits.iter().any(|hit| hit.0 == conversation) {
                    return Ok(());
                }
                let text = row.lossy_text("text")?;
                if matches(&text)
                    || matches(&row.lossy_text("speaker")?)
                    || matches(&Address::from_row(row)?.to_string())
                {
                    hits.push((conversation, row.get("id")?, row.get("at")?, text));
                }
                Ok(())
            })?;
            let next = hits.get(limit - 1).map(|last| last.1).or(window.next);
            let mut items = Vec::new();
            for (id, entry, at, text) in hits {
                items.extend(summary(db, id)?.map(|conversation| Found { conversation, entry, at, text }));
            }
            Ok(Page { items, next })
        })
        .await
    }

    /// Who began a turn of this conversation that has ended.
    pub(crate) async fn sender_of_finished(
        &self,
        conversation: ConversationId,
        turn: TurnId,
    ) -> Result<Option<Person>> {
        let sql = "SELECT sender FROM finished_turns WHERE conversation = ? AND id = ?";
        self.read_aside(move |db| db.first(sql, params![conversation, turn], |row| row.json("sender"))).await
    }
}

fn summary(db: &Db, id: ConversationId) -> Result<Option<ConversationSummary>> {
    db.first(&format!("{SUMMARIES} WHERE c.id = ?"), params![id], read)
}

fn read(row: &Row<'_>) -> Result<ConversationSummary> {
    let text = |column: &str| row.lossy_text(column).ok().filter(|text| !text.is_empty());
    Ok(ConversationSummary {
        id: row.get("id")?,
        address: Address::from_row(row)?,
        place: row.json("place").unwrap_or(Place::Group),
        active_at: row.get("active_at")?,
        // The first message reaches the transcript only with its answer.
        person: text("person").or_else(|| Some(row.json::<Person>("sender").ok()?.label())),
        last_words: text("words"),
    })
}
