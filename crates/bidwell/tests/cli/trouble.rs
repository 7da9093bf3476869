//! What the commands say when cells fall silent, or an update goes wrong.

use rustix::process::Signal;

use crate::support::{Dev, assert_has, eventually, is_alive};

#[test]
fn a_stop_that_a_silent_cell_cannot_confirm_says_so() {
    let dev = Dev::start("--cells 1");
    let nap = dev.json("run --name nap --kind service -- sleep 600")["instances"][0].clone();
    dev.lose(&nap["cell"]);
    let ran = dev.fails("stop nap", 1, "cell-1");
    assert_has(&ran.stdout, &["1 instance may still run"]);
    assert!(is_alive(&nap["pid"]));
    assert_has(&dev.ok("status nap"), &["may still run"]);
    dev.ok("cells rm cell-1");
    dev.ok("stop nap");
}

#[test]
fn work_on_a_silent_cell_is_pointed_out() {
    let dev = Dev::start("--cells 1");
    let job = "name = 'nap'\ncount = 3\ncommand = ['sleep', '600']\nreplace_after = '1h'";
    dev.write("nap.toml", job);
    dev.lose(&dev.json("run nap.toml")["instances"][0]["cell"]);
    let silence = "Index 0 and 2 more: its cell, cell-1, has been silent";
    eventually("the silence shows", || dev.ok("why nap").contains(silence).then_some(()));
    for line in ["status nap", "run nap.toml"] {
        assert_has(&dev.ok(line), &["running (cell silent)", silence]);
    }
    let ran = dev.fails("logs nap", 1, "cell-1");
    assert_eq!(ran.stderr, "Output on cell-1 cannot be read: the cell does not answer.\n");
}

#[test]
fn silent_cells_are_summed_up_and_removed_together() {
    let dev = Dev::start("--cells 5");
    ["cell-1", "cell-2"].into_iter().for_each(|cell| dev.lose(&cell.into()));
    let advice = "\n2 cells are silent; `bidwell cells rm --lost` removes them for good.\n";
    eventually("both are silent", || dev.ok("cells").contains(advice).then_some(()));
    dev.fails("cells rm cell-3 cell-9", 1, "no cell named cell-9");
    assert_eq!(dev.ok("cells rm --lost"), "cell-1: removed\ncell-2: removed\n");
    assert_eq!(dev.ok("cells rm --lost"), "No cell is silent.\n");
    assert_eq!(dev.ok("cells rm cell-3 cell-4"), "cell-3: removed\ncell-4: removed\n");
}

#[test]
fn advice_on_a_bad_update_spares_the_copies_that_serve() {
    let dev = Dev::start("--cells 1 --memory 1GiB");
    let run = "run --name web --kind service";
    let old = dev.json(&format!("{run} --memory 400MiB -- sleep 600"))["instances"][0].clone();
    let ran = dev.fails("scale web 3", 1, "`bidwell scale web 2`");
    assert!(!ran.stderr.contains("bidwell rm"), "{ran:?}");
    for (update, advice) in
        [("--memory 2GiB -- sleep 600", "`bidwell rollback web`"), ("-- false", "rolled back")]
    {
        let ran = dev.fails(&format!("{run} {update}"), 1, advice);
        assert!(!ran.stderr.contains("bidwell rm") && !ran.stderr.contains("bidwell stop"));
        assert!(is_alive(&old["pid"]));
    }
}

#[test]
fn a_crash_loop_is_not_called_pending() {
    let dev = Dev::start("--cells 1");
    dev.write("bad.toml", "name = 'bad'\ncommand = ['false']\nrestart = { delay = '1s' }");
    assert_has(&dev.fails("run bad.toml", 1, "keeps restarting").stdout, &["bad: 1 crashing"]);
    for line in ["status", "status bad", "why bad"] {
        eventually(line, || {
            let text = dev.ok(line);
            text.lines().any(|l| l.contains("1 crashing (") && l.contains("restart")).then_some(())
        });
    }
}

#[test]
fn a_task_that_ended_with_its_cluster_can_be_started() {
    let mut dev = Dev::start("--cells 1 --data-dir kept");
    dev.ok("run --detach --name nap -- sleep 600");
    let has = |dev: &Dev, state| (dev.json("status nap")["counts"][state] == 1).then_some(());
    eventually("it runs", || has(&dev, "running"));
    dev.end(Signal::TERM);
    dev.start_again("--cells 1 --data-dir kept");
    eventually("it counts as stopped", || has(&dev, "stopped"));
    for line in ["status nap", "why nap"] {
        assert_has(&dev.ok(line), &["`bidwell dev` ends", "`bidwell start nap`"]);
    }
    assert_eq!(dev.ok("start nap --detach"), "nap: started\n");
    eventually("it runs again", || has(&dev, "running"));
}
