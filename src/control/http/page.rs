//! The page's files, which are built into the binary. They hold no data, and so need no token.

use axum::Router;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;

macro_rules! files {
    ($($name:literal)*) => {
        &[
            ("/", include_str!("../page/index.html")),
            $((concat!("/", $name), include_str!(concat!("../page/", $name)))),*
        ]
    };
}

/// Each path, and what is there.
const FILES: &[(&str, &str)] = files!(
    "icon.svg" "theme.css" "layout.css" "graph.css" "panel.css"
    "api.js" "dom.js" "flowfile.js" "format.js" "graph.js" "instances.js" "lineage.js"
    "live.js" "main.js" "overview.js" "place.js" "processor.js" "queue.js"
    "sidebar.js" "viewport.js" "widgets.js"
);

pub(super) fn has(path: &str) -> bool {
    FILES.iter().any(|(ours, _)| *ours == path)
}

pub(super) fn routes() -> Router {
    FILES.iter().fold(Router::new(), |routes, &(path, text)| {
        let kind = match path.rsplit('.').next() {
            Some("js") => "text/javascript; charset=utf-8",
            Some("css") => "text/css; charset=utf-8",
            Some("svg") => "image/svg+xml",
            _ => "text/html; charset=utf-8",
        };
        routes.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)))
    })
}
