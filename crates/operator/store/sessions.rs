//! The dashboard's sign-in codes and tokens. Only their hashes come here.

use super::sql::{Db, params};
use super::{Millis, Result, Store, now};

const CODE_LIFE: Millis = 10 * 60 * 1000;
const TOKEN_LIFE: Millis = 12 * 3600 * 1000;

/// The last condition ends a row that was made while the clock was far ahead.
const IS_VALID: &str = "hash = ?1 AND is_code = ?2 AND expires_at > ?3 AND made_at < ?3 + 60000";

impl Store {
    pub(crate) async fn add_dashboard_code(&self, hash: String) -> Result<()> {
        self.write(move |db| add(db, &hash, true, CODE_LIFE)).await
    }

    /// Returns whether the code was valid. It is then used up, and the token is valid.
    pub(crate) async fn exchange_dashboard_code(
        &self,
        code_hash: String,
        token_hash: String,
    ) -> Result<bool> {
        // Anybody can send a wrong code, so that must cost the chats no commit.
        if !self.is_valid(code_hash.clone(), true).await? {
            return Ok(false);
        }
        self.write(move |db| {
            let sql = format!("DELETE FROM dashboard_secrets WHERE {IS_VALID}");
            if db.run(&sql, params![code_hash, true, now()])? == 0 {
                return Ok(false);
            }
            add(db, &token_hash, false, TOKEN_LIFE).map(|()| true)
        })
        .await
    }

    pub(crate) async fn is_dashboard_token(&self, hash: String) -> Result<bool> {
        self.is_valid(hash, false).await
    }

    pub(crate) async fn end_dashboard_session(&self, hash: String) -> Result<()> {
        self.write(move |db| db.run("DELETE FROM dashboard_secrets WHERE hash = ?", params![hash]).map(drop))
            .await
    }

    /// Returns how many codes and tokens were still valid.
    pub(crate) async fn end_dashboard_sessions(&self) -> Result<usize> {
        self.write(|db| {
            remove_expired(db)?;
            db.run("DELETE FROM dashboard_secrets", params![])
        })
        .await
    }

    async fn is_valid(&self, hash: String, is_code: bool) -> Result<bool> {
        let sql = format!("SELECT hash FROM dashboard_secrets WHERE {IS_VALID}");
        self.read_aside(move |db| Ok(db.first(&sql, params![hash, is_code, now()], |_| Ok(()))?.is_some()))
            .await
    }
}

fn add(db: &Db, hash: &str, is_code: bool, life: Millis) -> Result<()> {
    remove_expired(db)?;
    let sql = "INSERT INTO dashboard_secrets (hash, is_code, made_at, expires_at) VALUES (?, ?, ?, ?)";
    db.run(sql, params![hash, is_code, now(), now() + life]).map(drop)
}

fn remove_expired(db: &Db) -> Result<usize> {
    db.run("DELETE FROM dashboard_secrets WHERE expires_at <= ?", params![now()])
}
