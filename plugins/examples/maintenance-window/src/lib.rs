//! Upgrades wait for a daily window. Installs and uninstalls do not.

use std::time::Duration;

use shturval_plugin_sdk::hooks::{Decision, Event, Hooks, Operation, Steps, Writes};
use shturval_plugin_sdk::{Error, Result, Service, export_hooks, host};

const DAY: u64 = 24 * 60 * 60;

/// Both are `HH:MM` in UTC. The window may span midnight.
#[derive(serde::Deserialize)]
#[serde(deny_unknown_fields)]
struct Window {
    from: String,
    to: String,
}

fn second_of_day(time: &str) -> Result<u64> {
    match time.split_once(':').map(|(hour, minute)| (hour.parse::<u64>(), minute.parse::<u64>())) {
        Some((Ok(hour @ 0..24), Ok(minute @ 0..60))) => Ok((hour * 60 + minute) * 60),
        _ => Err(Error::invalid_settings(format!("{time:?} is not a time of day such as 02:30"))),
    }
}

impl Hooks for Window {
    fn steps(&self) -> Steps {
        Steps::BEFORE
    }

    fn validate(&self) -> Result<()> {
        if second_of_day(&self.from)? == second_of_day(&self.to)? {
            return Err(Error::invalid_settings("`from` and `to` are the same, so the window never opens"));
        }
        Ok(())
    }

    fn before(&self, _: &Service, event: &Event, _: &mut Writes) -> Result<Decision> {
        let from = second_of_day(&self.from)?;
        let since_opening = |second: u64| (second + DAY - from) % DAY;
        let elapsed = since_opening(host::now().as_secs());
        if event.operation != Operation::Upgrade || elapsed < since_opening(second_of_day(&self.to)?) {
            return Ok(Decision::Proceed);
        }
        let reason = format!("upgrades run between {} and {} UTC", self.from, self.to);
        Ok(Decision::wait(reason, Duration::from_secs(DAY - elapsed)))
    }
}

export_hooks!(Window);
