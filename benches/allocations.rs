//! Heap allocations for one delivery.

use std::hint::black_box;

use benchmarks::contenders::{self, NAMES};
use benchmarks::workload::{Sender, Workload};
use tower_webhook::Body;

const COUNT: usize = 4096;

fn main() {
    println!(
        "| allocations (bytes) | {} |\n|---|--:|--:|--:|--:|",
        NAMES[1..].join(" | ")
    );
    for (sender, bytes) in [
        (Sender::Standard, 1 << 10),
        (Sender::Standard, 20 << 10),
        (Sender::LinkHarbor, 1 << 10),
    ] {
        let workload = Workload {
            sender,
            bytes,
            secrets: 1,
        };
        let requests = workload.requests(COUNT);
        // The layer takes its requests by value, and the benchmark's copies are not its doing.
        let copy = || {
            drop(black_box(
                requests
                    .iter()
                    .map(|request| request.clone().map(Body::from))
                    .collect::<Vec<_>>(),
            ))
        };
        copy();
        let copies = allocation_counter::measure(copy);

        print!("| {}, {} |", sender.name(), workload.size());
        for (name, contender) in NAMES.into_iter().zip(contenders::all(workload)).skip(1) {
            let Some(mut contender) = contender else {
                print!(" - |");
                continue;
            };
            let total = allocation_counter::measure(|| _ = contender(&requests));
            let apart = if name == "whole layer" {
                copies
            } else {
                Default::default()
            };
            let each = |total: u64, apart: u64| (total - apart) as f64 / COUNT as f64;
            print!(
                " {:.0} ({:.0}) |",
                each(total.count_total, apart.count_total),
                each(total.bytes_total, apart.bytes_total)
            );
        }
        println!();
    }
}
