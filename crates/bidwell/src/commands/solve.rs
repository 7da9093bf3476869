//! `bidwell solve`, which needs no cluster.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use bidwell_api::solve::Shares;
use bidwell_core::{Allotment, SizeCause};
use serde_json::json;

use crate::job::file::read_text;
use crate::output::text::one_line;
use crate::output::{Output, Table};

const MAX_SOLVE_BYTES: usize = 32 << 20;

#[derive(clap::Subcommand)]
pub enum Question {
    /// Divide workers among jobs by percentage, as for elastic jobs
    Shares {
        /// JSON, such as {"workers": 20, "jobs": [{"name": "a", "percent": 70, "min": 2, "max": 12}]}; `-` reads standard input
        file: PathBuf,
    },
}

pub fn solve(question: Question, output: Output) -> Result<ExitCode> {
    match question {
        Question::Shares { file } => shares(&file, output)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn shares(path: &Path, output: Output) -> Result<()> {
    let (label, text) = read_text(path, MAX_SOLVE_BYTES, "it needs `workers` and `jobs`")?;
    let input: Shares = bidwell_api::from_json(text.as_bytes()).context(label.clone())?;
    let allotments = input.solve().context(label)?;
    let rows = || input.jobs.iter().zip(&allotments);
    let workers: BTreeMap<_, _> = rows().map(|(job, it)| (&job.name, it.workers)).collect();
    output.show(&json!({"workers": workers}), || {
        let mut table = Table::new(["JOB", "PERCENT", "WORKERS", "CAUSE"]);
        for (job, it) in rows() {
            let (percent, workers) = (job.percent.to_string(), it.workers.to_string());
            table.row([one_line(&job.name), percent, workers, cause(it)]);
        }
        let idle = input.workers - workers.values().sum::<u64>();
        format!("{table}\n{idle} of {} stay idle.", input.workers)
    })
}

fn cause(&Allotment { offered, cause, .. }: &Allotment) -> String {
    match cause {
        SizeCause::Share => "its share".into(),
        SizeCause::Spares => format!("its share of {offered}, and spares"),
        SizeCause::Maximum => format!("its maximum; its share is {offered}"),
        SizeCause::BelowMinimum => format!("its share of {offered} is below its minimum"),
        SizeCause::Constraints => "too few workers qualify".into(),
        SizeCause::Quota => "its team's quota".into(),
        SizeCause::Oversubscribed | SizeCause::Teams => "the percentages pass 100".into(),
    }
}
