//! The processes that share a store in PostgreSQL, and which of them are alive.

use serde::{Deserialize, Serialize};

use super::holder::{Holder, late_after, lease_time};
use super::postgres::dialect::NOW;
use super::sql::{Db, Json, Row, params};
use super::{ConversationId, Millis, Result, Store};

/// What a process tells the others of itself. Other releases read it too.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Profile {
    pub(crate) kind: MemberKind,
    /// For people: its machine and port.
    pub(crate) name: String,
    pub(crate) version: String,
    pub(crate) has_worker: bool,
    /// The channels that it can send to, and so work for.
    pub(crate) channels: Vec<String>,
    /// It is stopping, and takes no new work.
    pub(crate) is_closing: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum MemberKind {
    Gateway,
    Worker,
    #[default]
    Terminal,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct GatewayStatus {
    pub(crate) name: String,
    pub(crate) version: String,
    /// It is the one that was asked.
    pub(crate) is_this_one: bool,
    pub(crate) is_stopping: bool,
    pub(crate) uptime_seconds: i64,
    pub(crate) silent_seconds: i64,
    /// The channels whose socket or poll it holds.
    pub(crate) bots: Vec<String>,
    /// The conversations that it holds, of those that have a turn.
    pub(crate) conversations: usize,
}

pub(super) struct Member {
    pub(super) holder: Holder,
    pub(super) profile: Profile,
    pub(super) renewed_at: Millis,
    age: Millis,
    silence: Millis,
    steadiness: Millis,
}

impl Member {
    pub(super) fn has_expired(&self) -> bool {
        self.silence >= lease_time().as_millis() as Millis
    }

    fn is_late(&self) -> bool {
        self.silence >= late_after().as_millis() as Millis
    }

    fn serves(&self, channel: &str) -> bool {
        self.profile.channels.iter().any(|served| served == channel)
    }
}

/// The members whose leases hold. It is empty on SQLite, where lock files keep processes apart.
pub(super) struct Members(pub(super) Vec<Member>);

impl Members {
    pub(super) fn alive(db: &Db, observer: Holder) -> Result<Self> {
        let mut members = if db.is_shared() { all(db)? } else { Vec::new() };
        // After an outage of the database all leases have expired. The first gateway back gives the others time.
        let is_just_back =
            |own: &Member| own.is_late() || own.steadiness < late_after().as_millis() as Millis;
        if !members.iter().any(|member| member.holder == observer && is_just_back(member)) {
            members.retain(|member| !member.has_expired());
        }
        Ok(Self(members))
    }

    pub(super) fn contains(&self, holder: Holder) -> bool {
        self.0.iter().any(|member| member.holder == holder)
    }

    pub(super) fn serves(&self, holder: Holder, channel: &str) -> bool {
        self.0.iter().any(|member| member.holder == holder && member.serves(channel))
    }

    /// Spreads conversations evenly. A conversation stays with one gateway for as long as the gateways stay the same.
    pub(super) fn choose(&self, conversation: ConversationId, channel: &str) -> Option<Holder> {
        let is_fit =
            |member: &&Member| member.serves(channel) && !member.is_late() && !member.profile.is_closing;
        let fit: Vec<_> = self.0.iter().filter(is_fit).collect();
        Some(fit[(conversation.0 as usize).checked_rem(fit.len())?].holder)
    }
}

impl Store {
    /// The gateways that share the store, the oldest first. It is empty on SQLite.
    pub(crate) async fn gateways(&self) -> Result<Vec<GatewayStatus>> {
        if !self.is_shared() {
            return Ok(Vec::new());
        }
        let own = self.shared.holder;
        let busy = "SELECT count(*) FROM conversations
                    WHERE id IN (SELECT conversation FROM turns) AND lease_holder = ?";
        self.read_aside(move |db| {
            let bots = bot_holders(db)?;
            let status = |Member { holder, profile, age, silence, .. }| {
                Ok(GatewayStatus {
                    name: profile.name,
                    version: profile.version,
                    is_this_one: holder == own,
                    is_stopping: profile.is_closing,
                    uptime_seconds: age / 1000,
                    silent_seconds: silence / 1000,
                    bots: bots.iter().filter(|bot| bot.1 == holder).map(|bot| bot.0.clone()).collect(),
                    conversations: db.scalar::<u32>(busy, params![holder.0])? as usize,
                })
            };
            let is_listed =
                |member: &Member| member.profile.kind == MemberKind::Gateway && !member.has_expired();
            all(db)?.into_iter().filter(is_listed).map(status).collect()
        })
        .await
    }
}

/// Also those that have expired, the oldest first.
pub(super) fn all(db: &Db) -> Result<Vec<Member>> {
    let sql = format!("SELECT *, {NOW} AS now FROM members ORDER BY joined_at, id");
    db.all(&sql, params![], |row: &Row<'_>| {
        let since = |column| Result::Ok(row.get::<Millis>("now")? - row.get::<Millis>(column)?);
        Ok(Member {
            holder: Holder(row.get("id")?),
            // A profile that cannot be read serves no channel, and stops nobody else.
            profile: row.get::<Json<_>>("profile").map(|json| json.0).unwrap_or_default(),
            renewed_at: row.get("renewed_at")?,
            age: since("joined_at")?,
            silence: since("renewed_at")?,
            steadiness: since("steady_since")?,
        })
    })
}

/// Each channel that is held, with the member that holds it.
pub(super) fn bot_holders(db: &Db) -> Result<Vec<(String, Holder)>> {
    db.all("SELECT channel, holder FROM bots", params![], |row| Ok((row.get(0)?, Holder(row.get(1)?))))
}
