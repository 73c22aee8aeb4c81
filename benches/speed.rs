//! Time for one delivery beside the peers, in interleaved rounds.
//!
//! `ONLY="standard 1 KiB 1"` picks rows by their start, and `CHART=file.svg` draws the usual one.

use std::{env, fs};

use benchmarks::contenders::{self, NAMES};
use benchmarks::workload::{Sender, Workload};
use benchmarks::{chart, median};

const ROUNDS: usize = 301;

/// Microseconds for one request, for each contender in each round.
fn measure(workload: Workload) -> [Vec<f64>; 5] {
    let (mut contenders, mut times) = (contenders::all(workload), <[Vec<f64>; 5]>::default());
    // Long enough to take in the store's periodic housekeeping, where that counts.
    let (batch, rounds) = if workload.bytes < 1 << 20 {
        (128, ROUNDS)
    } else {
        (2, ROUNDS / 3)
    };
    let mut order = [0, 1, 2, 3, 4];
    for _ in 0..rounds {
        let requests = workload.requests(batch);
        fastrand::shuffle(&mut order);
        for index in order {
            times[index].extend(
                contenders[index]
                    .as_mut()
                    .map(|run| run(&requests).as_secs_f64() * 1e6 / batch as f64),
            );
        }
    }
    times
}

fn main() {
    let only = env::var("ONLY").unwrap_or_default();
    println!(
        "| scheme | body | secrets | bare HMAC, µs | {} |",
        NAMES[1..].join(" | ")
    );
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    let mut bars = String::new();
    for sender in [Sender::Standard, Sender::LinkHarbor, Sender::Redelivery] {
        for (bytes, secrets) in [256, 1 << 10, 20 << 10, 1 << 20]
            .into_iter()
            .flat_map(|bytes| [(bytes, 1), (bytes, 2)])
        {
            let workload = Workload {
                sender,
                bytes,
                secrets,
            };
            let (name, size) = (sender.name(), workload.size());
            if !format!("{name} {size} {secrets}").starts_with(&only)
                || (sender == Sender::Redelivery && secrets > 1)
            {
                continue;
            }
            let times = measure(workload);
            let ratio = |of: usize, to: usize| match times[of].is_empty() {
                true => "-".to_owned(),
                false => format!(
                    "{:.2}",
                    median(
                        times[of]
                            .iter()
                            .zip(&times[to])
                            .map(|(a, b)| a / b)
                            .collect()
                    )
                ),
            };
            let ratios = [1, 2, 3, 4].map(|of| ratio(of, 0)).join(" | ");
            println!(
                "| {name} | {size} | {secrets} | {:.2} | {ratios} |",
                median(times[0].clone())
            );

            if (sender, bytes, secrets) == (Sender::Standard, 1 << 10, 1) {
                for (of, to) in [(3, 2), (4, 2), (4, 1)] {
                    bars += &format!(
                        "{} / {} at 1 KiB: {}\n",
                        NAMES[of],
                        NAMES[to],
                        ratio(of, to)
                    );
                }
                if let Some(path) = env::var_os("CHART") {
                    let medians: Vec<_> = NAMES.into_iter().zip(times.map(median)).collect();
                    fs::write(
                        path,
                        chart::bars("One Standard Webhooks delivery of 1 KiB", &medians, 3),
                    )
                    .unwrap();
                }
            }
        }
    }
    println!("\n{bars}");
}
