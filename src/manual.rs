//! The manual. Start with the [`glossary`] and the [`promises`].
//!
//! These modules exist only in the documentation.

// The examples on these pages need most of the features.
#![cfg(any(
    not(doctest),
    all(
        feature = "axum",
        feature = "console",
        feature = "fetch-keys",
        feature = "postgres",
        feature = "redis",
        feature = "sqlite"
    )
))]

/// Makes a module of each page in `docs/`. Markdown takes the first definition of a link, so those in
/// `manual_links.md` replace the pages' own, which point to files.
macro_rules! pages {
    ($($module:ident: $file:literal,)*) => {$(
        #[doc = include_str!("manual_links.md")]
        #[doc = include_str!(concat!("../docs/", $file))]
        pub mod $module {}
    )*};
}

pages! {
    architecture: "architecture.md",
    command_line: "command-line.md",
    comparison: "comparison.md",
    compatibility: "compatibility.md",
    console: "console.md",
    custom_schemes: "custom-schemes.md",
    gateway: "gateway.md",
    glossary: "glossary.md",
    inbox: "inbox.md",
    install: "install.md",
    observability: "observability.md",
    outages: "outages.md",
    performance: "performance.md",
    promises: "promises.md",
    recipes: "recipes.md",
    rejected: "rejected.md",
    routing: "routing.md",
    secrets: "secrets.md",
    security: "security.md",
    senders: "senders.md",
    stores: "stores.md",
    troubleshooting: "troubleshooting.md",
}
