//! Local files that go with a job.

use std::fs;

use rustix::process::Signal;

use crate::support::{Dev, User};

#[test]
fn files_and_folders_arrive_from_flags_and_from_beside_the_job_file() {
    let dev = Dev::start("--cells 1");
    fs::create_dir_all(dev.home().join("job/lib/deep")).unwrap();
    dev.write("job/main.sh", "#!/bin/sh\ncat lib/deep/a note; od -An -tx1 raw; stat -c %a raw");
    dev.write("job/lib/deep/a", "deep\n");
    dev.write("bytes", [0, 0xff, b'\r', b'\n']);
    dev.write(
        "job/job.yaml",
        "name: sent\nkind: task\ncommand: [./main.sh]\nfiles:\n  main.sh: {source: main.sh}\n  \
         lib: {source: ./lib}\n  note: \"inline\\n\"\n",
    );
    assert_eq!(dev.ok("run job/job.yaml --file raw=bytes"), "deep\ninline\n 00 ff 0d 0a\n644\n");
    assert_eq!(dev.ok("run --file job/lib/deep/a -- cat a"), "deep\n");
}

#[test]
fn a_volume_survives_a_restart_of_dev() {
    let mut dev = Dev::start("--cells 1 --data-dir kept");
    let job = "name = 'count'\nkind = 'task'\nvolumes = { v = 'v' }\n\
               command = ['sh', '-c', 'echo x >>v/log; cat v/log']";
    dev.write("job.toml", job);
    assert_eq!(dev.ok("run job.toml"), "x\n");
    dev.end(Signal::TERM);
    dev.start_again("--cells 1 --data-dir kept");
    assert_eq!(dev.ok("run job.toml"), "x\nx\n");
}

#[test]
fn a_file_that_cannot_be_sent_is_explained() {
    let user = User::new();
    user.write("large", vec![0; 1 << 20]);
    user.write("job.toml", "name = 'a'\ncommand = ['true']\n[files]\n'a.py' = { source = 'gone' }");
    for (line, text) in [
        ("run --file large -- true", "list them in `artifacts`"),
        ("run job.toml", "job.toml:4: files.a.py: cannot send \"gone\": No such file"),
        ("run --file ../up=job.toml -- true", "contains `..`"),
    ] {
        let ran = user.run(line);
        assert!(ran.code != 0 && ran.stderr.contains(text), "`{line}`: {ran:?}");
    }
}
