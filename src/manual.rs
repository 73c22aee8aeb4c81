//! The manual.
//!
//! - **Start:** [`layer`], [`inbox`], [`gateway`] and [`routing`].
//! - **Run in production:** [`deploying`], [`stores`], [`secrets`], [`outages`], [`observability`],
//!   [`console`] and [`security`].
//! - **Look something up:** [`troubleshooting`], [`senders`], [`custom_schemes`], [`command_line`],
//!   [`compatibility`], [`performance`] and [`comparison`].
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
    command_line: "command-line.md",
    comparison: "comparison.md",
    compatibility: "compatibility.md",
    console: "console.md",
    custom_schemes: "custom-schemes.md",
    deploying: "deploying.md",
    gateway: "gateway.md",
    inbox: "inbox.md",
    install: "install.md",
    layer: "layer.md",
    observability: "observability.md",
    outages: "outages.md",
    performance: "performance.md",
    routing: "routing.md",
    secrets: "secrets.md",
    security: "security.md",
    senders: "senders.md",
    stores: "stores.md",
    troubleshooting: "troubleshooting.md",
}
