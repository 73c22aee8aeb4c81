use std::fs;
use std::process::Command;

use system_tests::output;
use tempfile::tempdir;

use super::*;

#[test]
#[ignore = "needs maturin, npm and debhelper"]
fn it_installs_in_a_new_environment_and_carries_an_event() {
    let (site, app) = (tempdir().unwrap(), App::accepting());
    let run = |program: &str| {
        let mut command = Command::new(site.path().join("venv/bin").join(program));
        command.current_dir(&site);
        command
    };
    output(
        Command::new("python3")
            .args(["-m", "venv"])
            .arg(site.path().join("venv")),
    );
    output(
        run("pip")
            .args(["install", "--no-index"])
            .arg(package("whl")),
    );
    check_notices(site.path());
    carry_an_event(&serve(run("tower-webhook").env_clear(), &app), &app);

    output(run("tower-webhook").args(["new", "shop", "--scheme", "stripe"]));
    assert!(fs::exists(site.path().join("shop/vendor/tower-webhook/src/lib.rs")).unwrap());

    // The tag must promise no older glibc than the binary needs.
    let symbols = output(
        Command::new("objdump")
            .arg("-p")
            .arg(run("tower-webhook").get_program()),
    );
    let needed = symbols.split("GLIBC_2.").skip(1).map(number).max().unwrap();
    let name = package("whl").file_name().unwrap().to_str().unwrap();
    let (_, promised) = name.split_once("-py3-none-manylinux_2_").unwrap();
    assert!(number(promised) >= needed, "{name} needs glibc 2.{needed}");
}

fn number(text: &str) -> u32 {
    let mut digits = text.split(|c: char| !c.is_ascii_digit());
    digits.next().unwrap().parse().unwrap()
}
