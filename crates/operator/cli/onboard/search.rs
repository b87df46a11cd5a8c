//! Offering web search.

use anyhow::Result;
use serde_json::json;

use super::Onboarding;
use super::dialogue::say;
use crate::cli::doctor::try_search;
use crate::config::{Config, Role, SearchEngine};

impl Onboarding {
    pub(super) async fn search(&mut self) -> Result<()> {
        say("\nWeb search");
        let config = self.draft.load(Role::Local)?;
        for service in &config.search_services {
            say(format!("{} is set up already.", service.engine.name()));
        }
        say("The agent can search with a key from Brave or Tavily, or through a SearXNG server of your own.");
        let names = SearchEngine::ALL.map(SearchEngine::name);
        let Some(picked) = self.dialogue.choose("Search service, or Enter to go on", &names).await? else {
            return Ok(());
        };
        let engine = SearchEngine::ALL[picked];
        self.draft.unset(&format!("{}.enabled", engine.section()));
        loop {
            match self.ask_for_access(engine).await? {
                Some(config) if self.keeps_search(&config, engine).await? => return Ok(()),
                _ => say("Try again, or type `skip`."),
            }
        }
    }

    /// Asks for the service's key or address. Returns the settings with it, if it was accepted.
    async fn ask_for_access(&mut self, engine: SearchEngine) -> Result<Option<Config>> {
        let (key, answer) = match engine {
            SearchEngine::SearXng => ("base_url", self.dialogue.ask("Address", "").await?),
            _ => ("api_key", self.dialogue.ask_secret("API key").await?),
        };
        if answer.is_empty() {
            return Ok(None);
        }
        let answered = self.draft.answer(&format!("{}.{key}", engine.section()), json!(answer));
        Ok(answered.inspect_err(|mistake| say(mistake.to_string())).ok())
    }

    async fn keeps_search(&mut self, config: &Config, engine: SearchEngine) -> Result<bool> {
        let tried = match config.search_services.iter().find(|service| service.engine == engine) {
            Some(service) => try_search(service).await,
            None => Err("the key is a placeholder, or tools.web.enabled is false".into()),
        };
        let Err(why) = tried else {
            say("It answers.");
            return Ok(true);
        };
        say(format!("That did not work: {why}"));
        self.dialogue.confirm("Keep it all the same?", false).await
    }
}
