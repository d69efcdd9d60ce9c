//! Puts real charts through the operator and through plain Helm, and compares what comes of it. See [`Twins`].
//!
//! The arguments are those of [`PublicChart::from_arguments`].

use std::panic::{AssertUnwindSafe, catch_unwind};

use shturval_tests::*;

fn main() {
    let (charts, helm3) = (PublicChart::from_arguments(), std::env::var("HELM3").expect("HELM3 is not set"));
    let (mut twins, mut equal, mut different) = (None, 0, Vec::new());
    for chart in &charts {
        let compare = || twins.get_or_insert_with(Twins::start).compare(chart, &[&helm3, "helm"]);
        match catch_unwind(AssertUnwindSafe(compare)) {
            Ok(Ok(())) => {
                println!("{:<40} equal", chart.name);
                equal += 1;
            }
            Ok(Err(cause)) => println!("{:<40} equal until plain Helm fails at the {cause}", chart.name),
            Err(_) => {
                println!("{:<40} DIFFERENT", chart.name);
                different.push(&chart.name);
                twins = None;
            }
        }
    }
    println!("{} charts: {equal} are equal throughout, and {} differ", charts.len(), different.len());
    assert!(different.is_empty(), "{different:?}");
}
