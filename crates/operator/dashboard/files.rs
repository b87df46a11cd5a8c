//! The page's files, which are part of the executable, and the headers that keep other pages away from them.

use axum::http::header::CONTENT_TYPE;
use axum::http::{HeaderValue, StatusCode, Uri};
use axum::response::{IntoResponse, Response};

/// Trusted Types make the browser refuse any attempt to turn a string into markup.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
    base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'";

const HEADERS: [(&str, &str); 7] = [
    ("content-security-policy", POLICY),
    ("x-frame-options", "DENY"),
    ("x-content-type-options", "nosniff"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
];

macro_rules! files {
    ($($name:literal,)+) => {
        fn content(name: &str) -> Option<&'static str> {
            match name {
                $($name => Some(include_str!(concat!("page/", $name))),)+
                _ => None,
            }
        }
    };
}

files! {
    "api.js",
    "dom.js",
    "format.js",
    "icon.svg",
    "index.html",
    "main.js",
    "parts/approval.js",
    "parts/changes.js",
    "parts/charts.js",
    "parts/entry.js",
    "parts/feedback.js",
    "parts/filters.js",
    "parts/icons.js",
    "parts/layout.js",
    "parts/list.js",
    "parts/prose.js",
    "parts/states.js",
    "parts/work.js",
    "poll.js",
    "router.js",
    "shell.js",
    "styles/base.css",
    "styles/charts.css",
    "styles/parts.css",
    "styles/shell.css",
    "styles/transcript.css",
    "views/approvals.js",
    "views/audit.js",
    "views/conversations.js",
    "views/jobs.js",
    "views/overview.js",
    "views/signed-out.js",
    "views/transcript.js",
    "views/usage.js",
}

pub(super) async fn serve(uri: Uri) -> Response {
    let name = uri.path().strip_prefix("/dashboard/").filter(|name| !name.is_empty()).unwrap_or("index.html");
    let Some(content) = content(name) else { return StatusCode::NOT_FOUND.into_response() };
    let content_type = match name.rsplit('.').next() {
        Some("js") => "text/javascript; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/html; charset=utf-8",
    };
    ([(CONTENT_TYPE, content_type)], content).into_response()
}

pub(super) async fn protect(mut response: Response) -> Response {
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
