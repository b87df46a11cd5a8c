//! The turns and approvals of all gateways, for someone who only looks. Damaged rows are passed over.

use super::sql::{Row, params};
use super::{Address, ConversationId, Input, Millis, Person, Result, Store, TurnId, now};

const MAX_OPEN_TURNS: u32 = 300;

const PENDING: &str = "FROM approvals a CROSS JOIN turns t ON t.id = a.turn
    CROSS JOIN conversations c ON c.id = t.conversation LEFT JOIN audit u ON u.open_turn = t.id
    WHERE a.decision IS NULL AND a.expires_at > ?1 AND t.stopped = 0";

pub(crate) struct OpenTurn {
    pub(crate) id: TurnId,
    pub(crate) conversation: ConversationId,
    pub(crate) address: Address,
    pub(crate) at: Millis,
    pub(crate) sender: Person,
    pub(crate) input: Input,
    /// Whether the model has answered its newest message, which is then in the transcript.
    pub(crate) is_answered: bool,
    pub(crate) is_first: bool,
    pub(crate) is_stopped: bool,
    pub(crate) needs_approval: bool,
    /// The tool and the audited arguments of its call that has no result yet.
    pub(crate) call: Option<(String, String)>,
}

pub(crate) struct PendingApproval {
    pub(crate) turn: TurnId,
    pub(crate) conversation: ConversationId,
    pub(crate) address: Address,
    pub(crate) sender: Person,
    pub(crate) token: String,
    /// JSON.
    pub(crate) plan: String,
    pub(crate) why: String,
    pub(crate) rule: String,
    pub(crate) asked_at: Millis,
    pub(crate) expires_at: Millis,
}

impl Store {
    /// The oldest turns that are not chat commands, of one conversation or of all.
    pub(crate) async fn open_turns(&self, conversation: Option<ConversationId>) -> Result<Vec<OpenTurn>> {
        let sql = "SELECT t.id, t.conversation, t.at, t.sender, t.input, t.rounds, t.stopped, c.channel, c.chat, c.thread,
                       (SELECT min(id) FROM turns WHERE conversation = t.conversation AND urgent = 0) AS first_id,
                       (SELECT turn FROM approvals WHERE turn = t.id AND decision IS NULL) AS asking, u.tool, u.arguments
                   FROM turns t CROSS JOIN conversations c ON c.id = t.conversation
                   LEFT JOIN audit u ON u.id = (SELECT id FROM audit WHERE open_turn = t.id LIMIT 1)
                   WHERE t.conversation BETWEEN ? AND ? AND t.is_command = 0 ORDER BY t.id LIMIT ?";
        let (first, last) = ids_of(conversation);
        self.read_aside(move |db| {
            let turns = db.all(sql, params![first, last, MAX_OPEN_TURNS], |row| Ok(read_turn(row).ok()))?;
            Ok(turns.into_iter().flatten().collect())
        })
        .await
    }

    /// In the order of their turns.
    pub(crate) async fn pending_approvals(
        &self,
        conversation: Option<ConversationId>,
        after: TurnId,
        limit: u32,
    ) -> Result<Vec<PendingApproval>> {
        let sql = format!(
            "SELECT a.*, t.conversation, t.sender, c.channel, c.chat, c.thread, u.rule,
                 (SELECT text FROM transcript WHERE conversation = c.id AND turn = t.id AND kind = 'request'
                  ORDER BY id DESC LIMIT 1) AS why
             {PENDING} AND t.conversation BETWEEN ?2 AND ?3 AND a.turn > ?4 ORDER BY a.turn LIMIT ?5"
        );
        let (first, last) = ids_of(conversation);
        self.read_aside(move |db| {
            let found =
                db.all(&sql, params![now(), first, last, after, limit], |row| Ok(read_approval(row).ok()))?;
            Ok(found.into_iter().flatten().collect())
        })
        .await
    }

    pub(crate) async fn count_pending_approvals(&self) -> Result<i64> {
        self.read_aside(|db| db.scalar(&format!("SELECT count(*) {PENDING}"), params![now()])).await
    }
}

fn ids_of(conversation: Option<ConversationId>) -> (i64, i64) {
    conversation.map_or((0, i64::MAX), |id| (id.0, id.0))
}

fn read_turn(row: &Row<'_>) -> Result<OpenTurn> {
    let id = row.get("id")?;
    Ok(OpenTurn {
        id,
        conversation: row.get("conversation")?,
        address: Address::from_row(row)?,
        at: row.get("at")?,
        sender: row.json("sender")?,
        input: row.json("input")?,
        is_answered: row.get::<i64>("rounds")? > 0,
        is_first: row.get::<TurnId>("first_id")? == id,
        is_stopped: row.get("stopped")?,
        needs_approval: row.get::<Option<TurnId>>("asking")?.is_some(),
        call: row.get::<Option<String>>("tool")?.zip(row.get("arguments")?),
    })
}

fn read_approval(row: &Row<'_>) -> Result<PendingApproval> {
    Ok(PendingApproval {
        turn: row.get("turn")?,
        conversation: row.get("conversation")?,
        address: Address::from_row(row)?,
        sender: row.json("sender")?,
        token: row.get("token")?,
        plan: row.get("plan")?,
        why: row.lossy_text("why")?,
        rule: row.lossy_text("rule")?,
        asked_at: row.get("asked_at")?,
        expires_at: row.get("expires_at")?,
    })
}
