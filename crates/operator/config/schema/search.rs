//! The services behind `web_search`.

use super::settings::{KeyedSearch, Web};
use super::{Resolver, Role, SearchEngine, SearchService};
use crate::config::load::addresses;
use crate::config::load::secret::{self, Secret};

impl SearchEngine {
    /// In the order in which they are tried.
    pub(crate) const ALL: [Self; 3] = [Self::Brave, Self::Tavily, Self::SearXng];

    /// Its key under `tools.web`.
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Brave => "brave",
            Self::Tavily => "tavily",
            Self::SearXng => "searxng",
        }
    }

    pub(crate) fn section(self) -> String {
        format!("tools.web.{}", self.name())
    }

    fn route(self) -> &'static str {
        match self {
            Self::Brave => "/res/v1/web/search",
            Self::Tavily | Self::SearXng => "/search",
        }
    }
}

impl Resolver<'_> {
    /// Completes `web` with the keys from the environment.
    pub(super) fn search_services(&mut self, web: &mut Web) -> Vec<SearchService> {
        let hosted = [
            (SearchEngine::Brave, &mut web.brave, "BRAVE_API_KEY", "https://api.search.brave.com"),
            (SearchEngine::Tavily, &mut web.tavily, "TAVILY_API_KEY", "https://api.tavily.com"),
        ];
        let is_used = web.enabled && self.role != Role::Worker;
        let mut services = Vec::new();
        for (engine, settings, variable, usual_base) in hosted {
            // A key's file is protected also while the key is not used.
            self.environment.files_for(variable);
            if is_used && settings.enabled {
                for key in self.search_keys(engine, settings, variable) {
                    let base = settings.base_url.as_deref().unwrap_or(usual_base);
                    services.extend(self.search_service(engine, base, Some(key), settings.max_results));
                }
            }
        }
        if let Some(base) = web.searxng.base_url.as_deref().filter(|_| is_used && web.searxng.enabled) {
            services.extend(self.search_service(SearchEngine::SearXng, base, None, web.searxng.max_results));
        }
        services
    }

    fn search_keys(
        &mut self,
        engine: SearchEngine,
        settings: &mut KeyedSearch,
        variable: &str,
    ) -> Vec<Secret> {
        let section = engine.section();
        self.fill_secret(&mut settings.api_key, variable, &format!("{section}.api_key"));
        let keys =
            settings.api_key.iter().chain(&settings.api_keys).filter(|key| !secret::is_placeholder(key));
        let keys: Vec<_> = keys.cloned().map(Secret::new).collect();
        if keys.is_empty() && self.report.origin(&format!("{section}.enabled")).is_some() {
            self.report.warn(format!("{section} is enabled but has no key; set its api_key or {variable}"));
        }
        keys
    }

    fn search_service(
        &mut self,
        engine: SearchEngine,
        base: &str,
        api_key: Option<Secret>,
        max_results: u8,
    ) -> Option<SearchService> {
        let base =
            self.report.accept(&format!("{}.base_url", engine.section()), addresses::base_url(base))?;
        // Other programs take the whole address here.
        let url = [base.strip_suffix(engine.route()).unwrap_or(&base), engine.route()].concat();
        Some(SearchService { engine, url, api_key, max_results })
    }
}
