//! Walks through the operator on a local cluster. With `KEEP=1` the cluster stays up afterwards.

use shturval_tests::*;

fn step(text: &str) {
    println!("\n== {text}");
}

fn show(world: &World, line: &str) {
    let words: Vec<_> = line.split(' ').collect();
    let ran = match words[0] {
        "shturval-operator" => world.cli(&words[1..], ""),
        program => run(&mut world.command(program, &words[1..]), ""),
    };
    // 1 is a finding, such as a service that is not ready.
    assert!(ran.code == 0 || (ran.code == 1 && ["status", "health", "wait"].contains(&words[1])), "{line}: {ran:?}");
    print!("\n$ {line}\n{}", ran.stdout);
}

fn main() {
    std::env::set_current_dir(source("")).unwrap();
    step("Starting etcd, kube-apiserver, kube-controller-manager, a chart repository and the operator");
    println!("This cluster runs no containers: a stand-in for the kubelet reports its Pods as ready.");
    let world = World::start(&[]);

    step("Services come up in the order of their dependencies");
    show(&world, "kubectl apply -f examples/services.yaml");
    for name in ["network", "ingress", "dashboard"] {
        println!("{name}: {}", world.handle(name).wait("Ready", "Ready"));
    }
    show(&world, "shturval-operator status");

    step("A probe asks the dashboard how it is");
    let (dashboard, database) = (world.handle("dashboard"), |state| Reply::ok(json!({"database": state}).to_string()));
    let server = Endpoint::start(database("up"));
    show(&world, "cat examples/probe.yaml");
    println!("\nIt is applied with the address of a stand-in for the dashboard, {}.", server.address);
    let probe = std::fs::read_to_string("examples/probe.yaml").unwrap();
    world.kubectl(&["apply", "-f=-"], &probe.replace("${name}.${namespace}.svc", &server.address)).ok();
    dashboard.check_is("ready", "Healthy");
    show(&world, "shturval-operator health dashboard");

    step("Its database goes down, and comes back");
    server.set(database("down"));
    dashboard.wait("Ready", "ErrorServiceNotHealthy");
    show(&world, "shturval-operator status dashboard");
    server.set(database("up"));
    println!("\ndashboard: {}", dashboard.ready().wait("Healthy", "Healthy"));

    step("A patch, seen before and after");
    let ingress = world.handle("ingress");
    show(&world, "shturval-operator plan -f examples/patch.yaml");
    show(&world, "kubectl apply -f examples/patch.yaml");
    ingress.ready_at(2);
    show(&world, "shturval-operator explain ingress");

    step("Drift is repaired at once, without a new revision");
    show(&world, "kubectl -n ingress delete configmap ingress");
    println!("{}", ingress.event("DriftRepaired"));

    step("One of three Pods fails");
    let pod = ingress.at(text(&world.api.list("Pod", "ingress", "")[0]["metadata"]["name"]));
    world.api.patch("Pod", &pod, json!({"metadata": {"annotations": {"outcome": "broken"}}}));
    ingress.wait("Ready", "ErrorServiceNotHealthy");
    show(&world, "shturval-operator status ingress");

    step("A custom health check says that two are enough");
    show(&world, "cat examples/check.yaml");
    show(&world, "kubectl apply -f examples/check.yaml");
    ingress.ready();
    show(&world, "kubectl get ssc,spl");

    step("A bad upgrade is caught by a custom check, and taken back");
    show(&world, "cat examples/rollout/check.yaml");
    show(&world, "kubectl apply -f examples/rollout/check.yaml");
    world.plugin_is("network-mtu", "Loaded");
    let network = world.handle("network");
    show(&world, "kubectl annotate ssc network ops.shturval.tech/rollback=auto ops.shturval.tech/rollout-timeout=5s");
    network.rollout_is("Verified", 1);
    show(&world, "cat examples/rollout/bad-patch.yaml");
    show(&world, "kubectl apply -f examples/rollout/bad-patch.yaml");
    show(&world, "shturval-operator wait network");
    assert_contains(&network.wait("Install", "RolloutRejected"), "plugin network-mtu");
    assert_eq!(network.rendered()["mtu"], Value::Null);
    show(&world, "shturval-operator history network");

    step("Without the bad patch, it is ready as it is");
    show(&world, "kubectl delete -f examples/rollout/bad-patch.yaml");
    show(&world, "shturval-operator wait");
    assert_eq!(network.ready().revision(), 3);

    if std::env::var("KEEP").is_ok_and(|keep| keep == "1") {
        step("The cluster stays up until Ctrl-C. In another terminal:");
        let folder = |program: std::path::PathBuf| program.parent().unwrap().display().to_string();
        let tools = std::env::var("PATH").unwrap().split(':').next().unwrap().to_owned();
        println!("export KUBECONFIG={} PATH={}:{tools}:$PATH", world.kubeconfig("admin"), folder(binary()));
        loop {
            std::thread::park();
        }
    }
    step("Done. `make demo KEEP=1` keeps the cluster up");
}
