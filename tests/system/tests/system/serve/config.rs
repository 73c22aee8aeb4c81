//! The TOML file, the options, and their errors.

use serde_json::json;
use system_tests::{free_port, until};
use tower_webhook::{Scheme, Verifier};

use super::rig::*;
use crate::support::*;

const FILE: &str = r#"inbox = "sqlite://webhooks.db"

[[endpoint]]
path = "/a"
scheme = "github"
secrets = { env = "WEBHOOK_SECRETS" }
forward = "http://localhost:8000/a"
retries = "1s,1m"

[[endpoint]]
path = "/b"
secrets = { file = "secrets.txt" }
forward = "http://localhost:8000/b"
mode = "direct"
body_limit = "1MiB"

[endpoint.scheme]
name = "acme"
signature_header = "x-acme-signature"
message = "{body}"
dedup_key = "/id"
danger_no_timestamp = true
"#;

fn check(file: impl AsRef<[u8]>) -> Run {
    let site = Site::new();
    site.write("gateway.toml", file);
    site.write("secrets.txt", SECRET);
    let mut run = Run::of(
        &mut site.command("serve --config gateway.toml --check"),
        b"",
    );
    run.out = run.out.replace(site.0.path().to_str().unwrap(), ".");
    assert_eq!(
        site.0.path().read_dir().unwrap().count(),
        2,
        "--check has made a file"
    );
    run
}

#[test]
fn each_endpoint_has_its_own_target_mode_and_ids() {
    let (site, app) = (Site::new(), App::accepting());
    let third = r#"[[endpoint]]
        path = "/c"
        scheme = { preset = "github" }
        secrets = { env = "WEBHOOK_SECRETS" }
        forward = "http://localhost:8000/c""#;
    site.write(
        "gateway.toml",
        format!("{FILE}{third}").replace("http://localhost:8000", &app.url()),
    );
    site.write("secrets.txt", "the secret of acme's endpoint");
    let gateway = site.serve("--config gateway.toml", &[]);
    let send = |path: &str, request| post(&format!("{}{path}", gateway.url), request);

    let github = signer("github", SECRET).sign("{}").unwrap();
    let acme = json!({ "name": "acme", "signature_header": "x-acme-signature", "message": "{body}", "dedup_key": "/id", "danger_no_timestamp": true });
    let acme = tower_webhook::Signer::new(
        serde_json::from_value(acme).unwrap(),
        ["the secret of acme's endpoint"],
    );
    let acme = acme.unwrap().sign(r#"{"id":"1"}"#).unwrap();
    assert_eq!(
        [
            send("/a", &github),
            send("/c", &github),
            send("/b", &github)
        ],
        [200, 200, 401]
    );
    assert_eq!(
        [send("/b", &acme), send("/b", &acme), send("/a", &acme)],
        [204, 200, 401]
    );

    let mut seen = app.wait_for(3);
    seen.sort_by_key(|request| request.uri().to_string());
    let paths: Vec<_> = seen.iter().map(|request| request.uri().path()).collect();
    assert_eq!(paths, ["/hook/a", "/hook/b", "/hook/c"]);
    assert_ne!(
        header(&seen[0], "webhook-id"),
        header(&seen[2], "webhook-id")
    );
}

#[test]
fn a_file_reads_the_same_however_it_was_saved() {
    let clean = check(FILE);
    assert_eq!(clean.code, 0, "{clean:?}");
    assert_has(
        &clean.out,
        "/b (scope /b) forwards acme events directly to http://localhost:8000/b, with no signature; ",
    );
    for saved in [
        format!("\u{feff}\r\n{}", FILE.replace('\n', " \r\n")),
        FILE.replace("github", "GitHub")
            .replace("1MiB", "1 mib")
            .replace("1s,1m", " 1S, 1MIN ")
            .replace("direct", "Direct")
            .replace("sqlite", "SQLite"),
        FILE.replace("retries", "concurrency = '8'\nretries"),
        FILE.replace(r#""1s,1m""#, r#"["1s", "1m"]"#)
            .replace(r#""1MiB""#, "'1048576B'"),
    ] {
        assert_eq!(check(&saved).out, clean.out, "{saved}");
    }
    assert_has(check(b"\xFF\xFEi\0").err, "save it as UTF-8");
}

#[test]
fn an_error_gives_the_line_and_the_field_and_no_secret() {
    let secrets = r#"{ env = "WEBHOOK_SECRETS" }"#;
    for (old, new, error) in [
        (
            "retries",
            "retrys",
            "line 8: endpoint.retrys: unknown field `retrys`",
        ),
        (
            "1s,1m",
            "hunter2",
            "line 8: endpoint.retries: retry delay 1 is not a number with a unit",
        ),
        ("\"github\"", "\"gihub\"", "line 5: endpoint.scheme: "),
        ("\"github\"", "github", "line 5: "),
        (
            "\"github\"",
            "\"twilio\"",
            "line 3: endpoint.public_origin: ",
        ),
        ("{body}", "{bdy}", "endpoint.scheme: message: "),
        (
            secrets,
            "\"hunter2\"",
            "line 6: endpoint.secrets: this file must not contain secrets",
        ),
        (
            "WEBHOOK_SECRETS",
            "hunter2",
            "line 6: endpoint.secrets: env must be the name of a variable",
        ),
        (
            "WEBHOOK_SECRETS",
            "OTHER",
            "line 6: endpoint.secrets: OTHER is not set",
        ),
        (
            "secrets = { env",
            "# { env",
            "line 3: endpoint.secrets: it is not set",
        ),
        (
            "secrets.txt",
            "none.txt",
            "line 12: endpoint.secrets: none.txt: ",
        ),
        (
            "forward = \"http://localhost:8000/a\"",
            "",
            "line 3: endpoint: missing field `forward`",
        ),
        (
            "localhost:8000/a",
            "me:hunter2@localhost/a",
            "line 7: endpoint.forward: the URL must not contain a user",
        ),
        (
            "localhost:8000/a",
            "localhost:80000/a",
            "line 7: endpoint.forward: the URL's host or port",
        ),
        (
            "localhost:8000/b",
            "localhost.invalid/b",
            "line 10: endpoint.forward_secret: an application that is not on loopback",
        ),
        (
            "\"/b\"",
            "\"/a\"",
            "line 11: endpoint.path: an earlier endpoint has this path",
        ),
        (
            "\"/b\"",
            "\"b\"",
            "line 11: endpoint.path: it must be an exact path",
        ),
        (
            "mode = \"direct\"",
            "scope = \"/a\"",
            "line 14: endpoint.scope: an earlier endpoint has this scope",
        ),
        (
            "\"direct\"",
            "\"fast\"",
            "line 14: endpoint.mode: it must be inbox or direct",
        ),
        (
            "body_limit = \"1MiB\"",
            "retries = \"1s\"",
            "line 15: endpoint.retries: in direct mode",
        ),
        (
            "body_limit = \"1MiB\"",
            "timeout = 30",
            "line 15: endpoint.timeout: it must be a time",
        ),
        (
            "body_limit = \"1MiB\"",
            "concurrency = 0",
            "line 15: endpoint.concurrency: ",
        ),
        (
            "sqlite://webhooks.db",
            "postgres://me:hunter2@db/app",
            "line 1: inbox: the URL has a password",
        ),
        (
            "sqlite://webhooks.db",
            "redis://db",
            "line 1: inbox: it must be sqlite://PATH or postgres://",
        ),
        (
            r#""1MiB""#,
            "25",
            "line 15: endpoint.body_limit: it must be a size from 1B to 256MiB, with its unit",
        ),
        (
            r#"body_limit = "1MiB""#,
            "response_limit = '25'",
            "line 15: endpoint.response_limit: it must be a size",
        ),
        (
            r#"body_limit = "1MiB""#,
            "timeout = '1M'",
            "line 15: endpoint.timeout: the unit M could mean",
        ),
        (
            r#""http://localhost:8000/a""#,
            "['http://localhost/a', 'http://localhost/b']",
            "line 7: endpoint.forward: it takes one value",
        ),
        (
            r#"body_limit = "1MiB""#,
            "timeout = ['1s', '2s']",
            "line 15: endpoint.timeout: it takes one value",
        ),
        (
            r#""/b""#,
            "['/b', '/a']",
            "line 11: endpoint.path: an earlier endpoint has this path",
        ),
        (
            r#"body_limit = "1MiB""#,
            "body_limit = ['1MiB', '2MiB']",
            "endpoint.body_limit: it takes one value",
        ),
        (
            r#""sqlite://webhooks.db""#,
            "{ file = '/dev/zero' }",
            "line 1: inbox: cannot read /dev/zero: it has over",
        ),
        (
            r#"body_limit = "1MiB""#,
            "verify_token = { file = '/dev/zero' }",
            "line 15: endpoint.verify_token: cannot read /dev/zero: it has over",
        ),
        (
            r#""secrets.txt""#,
            "'/dev/zero'",
            "line 12: endpoint.secrets: ",
        ),
        (
            r#"body_limit = "1MiB""#,
            "direct_answers = false",
            "line 15: endpoint.direct_answers: in direct mode",
        ),
        (
            r#"retries = "1s,1m""#,
            "mode = 'direct'",
            "line 8: endpoint.mode: github does not retry",
        ),
        (
            r#"body_limit = "1MiB""#,
            "headers = { Webhook_Id = 'a' }",
            "line 15: endpoint.headers: webhook_id would compete",
        ),
        (
            r#"body_limit = "1MiB""#,
            "headers = { Svix-Signature = 'a' }",
            "svix-signature would compete",
        ),
        (
            r#"body_limit = "1MiB""#,
            "headers = { Content-Length = '1' }",
            "content-length describes the body",
        ),
        (
            r#"body_limit = "1MiB""#,
            "headers = { Host = 'a', host = 'b' }",
            "host is given twice",
        ),
        (
            r#"body_limit = "1MiB""#,
            "headers = { Host = ' ' }",
            "line 15: endpoint.headers: the value of host must be one line",
        ),
        (
            r#"body_limit = "1MiB""#,
            "headers = { Authorization = 'hunter2' }",
            "the value of authorization is a secret",
        ),
        (
            r#"body_limit = "1MiB""#,
            "headers = 'Authorization: hunter2'",
            "line 15: endpoint.headers: it must be a table",
        ),
        (
            r#"body_limit = "1MiB""#,
            "[endpoint.headers]\nforward_secret = { env = 'WEBHOOK_SECRETS' }",
            "`forward_secret` is a setting, so move it",
        ),
        (
            "inbox = ",
            "take_over = true\ninbox = ",
            "line 1: take_over: unknown field `take_over`",
        ),
        (FILE, "", "gateway.toml: there is no [[endpoint]]"),
    ] {
        let run = check(FILE.replace(old, new));
        assert_has(&run.err, error);
        assert!(run.code == 2 && !run.err.contains("hunter2"), "{run:?}");
    }
}

#[test]
fn a_common_mistake_in_toml_is_named() {
    for (old, new, error) in [
        (
            "[[endpoint]]",
            "[endpoint]",
            "line 10: a table that can be repeated needs double brackets each time, as in [[endpoint]]",
        ),
        (
            r#""secrets.txt""#,
            r#""C:\Users\me\s.txt""#,
            "line 12: a backslash in double quotes",
        ),
        (
            r#""secrets.txt""#,
            r#""C:\new\token.txt""#,
            "line 12: a backslash in double quotes",
        ),
        (
            r#""github""#,
            "“github”",
            "line 5: this line has curly quotes",
        ),
        (
            "mode = ",
            "mode\u{a0}= ",
            "line 14: this line has a no-break space",
        ),
        (
            r#"body_limit = "1MiB""#,
            "listen = '127.0.0.1:1'",
            "line 15: endpoint.listen: `listen` is read as a part of the table endpoint; move it to the top",
        ),
        (
            r#"dedup_key = "/id""#,
            "stop_timeout = '1s'",
            "`stop_timeout` is read as a part of the table endpoint.scheme; move it to the top",
        ),
        (
            r#"dedup_key = "/id""#,
            "scope = 'a'",
            "`scope` is read as a part of the table endpoint.scheme; move it above that table's header",
        ),
    ] {
        assert_has(check(FILE.replace(old, new)).err, error);
    }
    let fenced = check(format!("```toml\n{FILE}```")).err;
    assert_has(fenced, "line 1: this line is a Markdown code fence");
    let lone = check("[endpoint]\npath = '/a'").err;
    assert_has(lone, "line 1: endpoint: a table that can be repeated");
}

#[test]
fn a_common_mistake_in_a_scheme_file_is_named() {
    let site = Site::new();
    for (file, error) in [
        ("preset = ‘stripe’", "line 1: this line has curly quotes"),
        (
            "name = 'a'\n[handshakes]\nmethod = 'GET'",
            "as in [[handshakes]]",
        ),
        (
            "name = 'a'\n[[handshakes]]\nsignature_header = 'x'",
            "`signature_header` is read as a part of the table handshakes; move it to the top",
        ),
    ] {
        site.write("scheme.toml", file);
        let arguments = "--scheme-file scheme.toml --forward http://localhost/";
        assert_has(site.refusal(arguments, &[]), error);
    }
}

#[test]
fn fixed_headers_replace_the_senders() {
    let app = App::accepting();
    let fixed = "headers = { Host = 'shop.example', Authorization = { env = 'TOKEN' } }";
    let options = "--header Host:shop.example --header Authorization:{env='TOKEN'}";
    for arguments in [
        "--config gateway.toml".to_owned(),
        format!("--forward {} {options}", app.url()),
    ] {
        let (site, before) = (Site::new(), app.seen().len());
        site.write("gateway.toml", endpoint("/a", &app, fixed));
        let gateway = site.serve(&arguments, &[("TOKEN", "Basic hunter2\n")]);
        let mut request = event("a", "{}");
        let theirs = "Bearer theirs".parse().unwrap();
        request.headers_mut().insert("authorization", theirs);
        assert_eq!(post(&gateway.url, &request), 200);
        let seen = &app.wait_for(before + 1)[before];
        let values = |name| -> Vec<_> { seen.headers().get_all(name).iter().collect() };
        assert_eq!(values("host"), ["shop.example"]);
        assert_eq!(values("authorization"), ["Basic hunter2"]);
        assert!(!gateway.process.log().contains("hunter2"));
    }
}

#[test]
fn the_manuals_files_are_valid() {
    assert_eq!(examples("toml").len(), 1);
    for file in examples("toml") {
        let site = Site::new();
        site.write("gateway.toml", file.replace("/run/secrets/", ""));
        site.write("acme", SECRET);
        let mut command = site.command("serve --config gateway.toml --check --json");
        command.envs([
            ("GITHUB_SECRETS", SECRET),
            ("APP_LOGIN", "Basic a"),
            ("DATABASE_URL", "postgres://db"),
            ("WEBHOOK_FORWARD_SECRET", SECRET),
        ]);
        assert_eq!(Run::of(&mut command, b"").json()["valid"], true);
    }
}

#[test]
fn an_error_in_an_option_or_a_variable_names_it() {
    for (options, settings, error) in [
        (
            "--forward http://192.0.2.1/",
            &[][..],
            "set WEBHOOK_FORWARD_SECRET",
        ),
        (
            "--forward localhost:8000",
            &[],
            "--forward: the URL must start with http://",
        ),
        (
            "--forward http://[::1]/",
            &[("WEBHOOK_FORWARD_SECRET", "")],
            "WEBHOOK_FORWARD_SECRET: ",
        ),
        (
            "--forward http://[::1]/",
            &[("WEBHOOK_SECRETS_FILE", "a")],
            "set WEBHOOK_SECRETS or WEBHOOK_SECRETS_FILE, not both",
        ),
        (
            "--forward http://[::1]/",
            &[("WEBHOOK_RETRIES", "soon")],
            "WEBHOOK_RETRIES: retry delay 1",
        ),
        (
            "--forward http://[::1]/",
            &[("WEBHOOK_INBOX", "'sqlite://a'")],
            "WEBHOOK_INBOX is still in quotes",
        ),
        ("--forward http://[::1]/", &[("PORT", "http")], "PORT: "),
        (
            "--forward http://[::1]/ --timeout 5",
            &[],
            "--timeout: it must be a time",
        ),
        (
            "--forward http://[::1]/ --body-limit 25",
            &[],
            "--body-limit: it must be a size",
        ),
        (
            "--forward http://[::1]/ --header Host",
            &[],
            "--header: it must be a name, a colon and a value",
        ),
        ("", &[], "--forward"),
    ] {
        let run = Run::of(
            Site::new()
                .command(&format!("serve --check {options}"))
                .envs(settings.iter().copied()),
            b"",
        );
        assert_has(&run.err, error);
        assert_eq!(run.code, 2);
    }
}

#[test]
fn an_option_for_one_endpoint_is_refused_beside_a_file_but_its_variable_is_not() {
    let site = Site::new();
    site.write("gateway.toml", FILE);
    site.write("secrets.txt", SECRET);
    site.write("scheme.toml", "preset = 'stripe'");
    let serve = "serve --check --config gateway.toml";
    for (arguments, field) in [
        (format!("{serve} --scope a"), "scope"),
        (format!("{serve} --scheme stripe"), "scheme"),
        (format!("--scheme stripe {serve}"), "scheme"),
        (format!("{serve} --scheme-file scheme.toml"), "scheme"),
        (format!("{serve} --secrets-file secrets.txt"), "secrets"),
        (format!("{serve} --endpoint-id a"), "endpoint_id"),
        (format!("{serve} --direct"), "mode"),
        (format!("{serve} --header a:b"), "headers"),
    ] {
        let run = Run::of(&mut site.command(&arguments), b"");
        assert_has(&run.err, &format!("set `{field}` in the [[endpoint]]"));
        assert_eq!(run.code, 2);
    }
    let variables = [("WEBHOOK_SCOPE", "a"), ("WEBHOOK_SCHEME", "stripe")];
    assert_eq!(Run::of(site.command(serve).envs(variables), b"").code, 0);
}

#[test]
fn an_option_overrides_the_top_of_a_file_and_completes_its_endpoints() {
    let site = Site::new();
    let with_store = FILE.replace("mode = ", "store = 'redis://own'\nmode = ");
    site.write("gateway.toml", with_store);
    site.write("secrets.txt", SECRET);
    let mut command =
        site.command("serve --check --json --config gateway.toml --inbox postgres://option");
    command.envs([
        ("WEBHOOK_INBOX", "postgres://variable"),
        ("WEBHOOK_STORE", "redis://variable"),
        ("WEBHOOK_SCOPE", "ignored"),
        ("WEBHOOK_RETRIES", "1s"),
    ]);
    let check = Run::of(&mut command, b"").json();
    let of_endpoints = |field: &str| json!([0, 1].map(|index| &check["endpoints"][index][field]));
    assert_eq!(check["inbox"], "postgres://option");
    assert_eq!(
        of_endpoints("store"),
        json!(["redis://variable", "redis://own"])
    );
    assert_eq!(of_endpoints("scope"), json!(["/a", "/b"]));
}

#[test]
fn a_blank_option_overrides_its_variable_unless_it_is_a_path() {
    let site = Site::new();
    let check = |option: &str| {
        let mut command = site.command("serve --check --json --forward http://localhost/");
        command.envs([("WEBHOOK_SCOPE", "other"), ("WEBHOOK_SECRETS", SECRET)]);
        Run::of(command.args([option, ""]), b"")
    };
    assert_eq!(check("--scope").json()["endpoints"][0]["scope"], "standard");
    for option in ["--secrets-file", "--path"] {
        let run = check(option);
        assert_eq!(run.code, 2);
        assert_has(run.out + &run.err, option);
    }
}

#[test]
fn a_setting_can_come_from_a_pipe() {
    let site = Site::new();
    let file = FILE.replace(r#""sqlite://webhooks.db""#, "{ file = '/dev/stdin' }");
    site.write("gateway.toml", file);
    site.write("secrets.txt", SECRET);
    for (options, input, line) in [
        (
            "--config gateway.toml",
            "postgres://db\n",
            "The inbox is postgres://db\n",
        ),
        (
            "--scheme-file - --direct --forward http://localhost/",
            "preset = 'stripe'",
            "forwards stripe events",
        ),
    ] {
        let mut command = site.command(&format!("serve --check {options}"));
        assert_has(Run::of(&mut command, input.as_bytes()).out, line);
    }
}

#[test]
fn the_manual_has_every_option_and_variable() {
    let help = cli("serve --help").out;
    let words = help.split(|c: char| !(c.is_ascii_alphabetic() || "-_".contains(c)));
    for name in words.filter(|word| word.starts_with("--") || word.starts_with("WEBHOOK_")) {
        assert!(name == "--help" || MANUAL.contains(name), "{name}");
    }
}

#[test]
fn port_is_used_unless_listen_is_set() {
    let (site, app, port) = (Site::new(), App::accepting(), free_port().to_string());
    let arguments = format!("--inbox sqlite://webhooks.db --forward {}", app.url());
    let gateway = site.serve(&arguments, &[("PORT", &port), ("LISTEN", " ")]);
    assert_eq!(gateway.address(), format!("0.0.0.0:{port}"));
    assert!(
        site.serve(&arguments, &[("PORT", &port)])
            .address()
            .starts_with("127.0.0.1:")
    );
}

#[test]
fn both_kinds_of_secret_are_reloaded_from_their_files() {
    let (site, app) = (Site::new(), App::accepting());
    site.write("sender", FORWARD_SECRET);
    site.write("application", FORWARD_SECRET);
    let mut command = site.command(&format!(
        "serve --direct --secrets-file sender --forward {}",
        app.url()
    ));
    command.env("WEBHOOK_FORWARD_SECRET_FILE", "application");
    let gateway = Receiver::with_defaults(command, &[]);
    assert_eq!(gateway.send("a", "{}"), 401);

    let new = Scheme::standard().generate_secret().unwrap();
    site.write("sender", SECRET);
    site.write("application", format!("{new}\n{FORWARD_SECRET}\n"));
    until("both are reloaded", || {
        (gateway.process.log().matches("reloaded").count() == 2).then_some(())
    });
    assert_eq!(gateway.send("a", "{}"), 204);
    for secret in [&new, FORWARD_SECRET] {
        Verifier::new(Scheme::standard(), [secret])
            .unwrap()
            .verify(&app.seen()[0])
            .unwrap();
    }
}
