//! Recording what a request used when its step is never committed.

use super::{Result, Spending, Store, TurnId, usage};

impl Store {
    /// It checks no lease, since the tokens are spent whoever works on the conversation now.
    pub(crate) async fn record_spending(&self, turn: TurnId, spending: Spending) -> Result<()> {
        self.write(move |db| usage::add(db, turn, &spending).map(drop)).await
    }
}
