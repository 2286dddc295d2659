//! HTTPS and proxies, against OpenSSL (through socat) and tinyproxy.

use std::io::{BufRead, BufReader};
use std::net::{TcpListener, TcpStream};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;
use support::provider::{Provider, Reply};
use support::{Output, World, require};

use crate::rig::assert_has;

/// An outside server, ended with all its children when dropped.
struct Server {
    child: Child,
    port: u16,
}

impl Server {
    fn spawn(command: &mut Command, port: u16) -> Self {
        Self { child: command.process_group(0).spawn().unwrap(), port }
    }

    /// Puts TLS in front of `provider`, with a certificate for `localhost` that is either
    /// self-signed or from the CA in `ca.pem`.
    fn tls(world: &World, provider: &Provider, is_self_signed: bool) -> Option<Self> {
        require("openssl").and(require("socat"))?;
        let new = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
        let signing = match is_self_signed {
            true => "",
            false => "-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE",
        };
        let script = format!(
            "{new} -subj /CN=CA -keyout ca.key -out ca.pem &&
             {new} -subj /CN=Other -keyout other.key -out other.pem &&
             {new} -subj /CN=server -keyout server.key -out server.pem {signing} \
                -addext subjectAltName=DNS:localhost"
        );
        world.sh(&script).ok();
        let front = "OPENSSL-LISTEN:0,bind=127.0.0.1,fork,verify=0,cert=server.pem,key=server.key";
        let mut command = world.command("socat");
        command
            .args(["-d", "-d", front, &format!("TCP:127.0.0.1:{}", provider.port())])
            .stderr(Stdio::piped());
        let mut server = Self::spawn(&mut command, 0);
        let mut log =
            BufReader::new(server.child.stderr.take().unwrap()).lines().map_while(Result::ok);
        let listening = log.find(|line| line.contains("listening on")).unwrap();
        server.port = listening.rsplit(':').next().unwrap().parse().unwrap();
        std::thread::spawn(move || log.count());
        Some(server)
    }

    /// Wants the login `me:secret`, tunnels only to `tunnel_port`, and logs to `proxy.log`.
    fn proxy(world: &World, tunnel_port: u16) -> Option<Self> {
        require("tinyproxy")?;
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let settings = format!(
            "Listen 127.0.0.1\nPort {port}\nTimeout 60\nMaxClients 20\nBasicAuth me secret\n\
             ConnectPort {tunnel_port}\nLogLevel Connect\nLogFile \"proxy.log\"\n"
        );
        world.write("proxy.conf", settings);
        let server = Self::spawn(world.command("tinyproxy").args(["-d", "-c", "proxy.conf"]), port);
        support::eventually("the proxy listens", || {
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        Some(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        killpg(Pid::from_raw(self.child.id() as i32), Signal::SIGKILL).unwrap();
        self.child.wait().unwrap();
    }
}

fn ask(world: &World, url: &str, settings: &str) -> Output {
    world.write(
        world.config().join("backends.conf"),
        format!("[openai]\nurl = {url}\nkey = k\n{settings}"),
    );
    world.run("o", &["ask", "-n", "--rm", "hi"], "")
}

fn answering() -> Provider {
    Provider::start(|_| Reply::text("é".repeat(30_000)))
}

#[track_caller]
fn assert_answered(output: Output) {
    assert_eq!(output.ok().trim(), "é".repeat(30_000));
}

#[test]
fn https_trusts_a_ca_file_or_the_systems_store_and_nothing_else() {
    let (provider, mut world) = (answering(), World::new());
    let Some(server) = Server::tls(&world, &provider, false) else { return };
    let (url, work) = (format!("https://localhost:{}", server.port), world.work());
    let trusting = |name: &str| format!("ca_file = {}", work.join(name).display());
    world.set("SSL_CERT_FILE", work.join("other.pem"));

    assert_has(ask(&world, &url, "").stderr, &["bad certificate", "ca_file"]);
    assert_has(
        ask(&world, &url.replace("localhost", "127.0.0.1"), &trusting("ca.pem")).stderr,
        &["bad certificate", "not valid for name"],
    );
    assert_has(ask(&world, &url, &trusting("ca.key")).stderr, &["holds no certificate"]);
    assert_eq!(provider.connections(), 0);

    world.write(world.home().join("ca.pem"), world.read("ca.pem").replace('\n', "\r\n"));
    (0..2).for_each(|_| assert_answered(ask(&world, &url, "ca_file = ~/ca.pem")));
    assert_eq!(provider.connections(), 1, "the connection was not reused");

    world.stop();
    assert_answered(ask(world.set("SSL_CERT_FILE", work.join("ca.pem")), &url, ""));
}

#[test]
fn a_self_signed_certificate_is_trusted_only_as_the_ca_file_and_for_its_name() {
    let (provider, world) = (answering(), World::new());
    let Some(server) = Server::tls(&world, &provider, true) else { return };
    let ask = |host: &str, file: &str| {
        let settings = format!("ca_file = {}", world.work().join(file).display());
        ask(&world, &format!("https://{host}:{}", server.port), &settings)
    };
    assert_has(ask("localhost", "other.pem").stderr, &["bad certificate"]);
    assert_has(ask("127.0.0.1", "server.pem").stderr, &["not valid for name"]);
    assert_answered(ask("localhost", "server.pem"));
}

#[test]
fn requests_go_through_the_proxy_that_the_variables_name() {
    let (provider, mut world) = (answering(), World::new());
    let Some(server) = Server::tls(&world, &provider, false) else { return };
    let Some(proxy) = Server::proxy(&world, server.port) else { return };
    let (secure, ca) = (format!("https://localhost:{}", server.port), world.work().join("ca.pem"));
    let address = format!("127.0.0.1:{}", proxy.port);

    world.set("SSL_CERT_FILE", ca).set("HTTPS_PROXY", &address);
    assert_has(ask(&world, &secure, "").stderr, &["wants a login"]);
    world.stop();

    world
        .set("HTTPS_PROXY", format!("http://me:secret@{address}"))
        .set("http_proxy", format!("me:secret@{address}"));
    assert_answered(ask(&world, &secure, ""));
    // Loopback, spelled so that it passes for a host that must be reached through the proxy.
    let plain = format!("http://127.1:{}/v1", provider.port());
    assert_answered(ask(&world, &plain, ""));
    assert!(provider.requests()[1].header("via").is_some());
    assert_has(
        world.read("proxy.log"),
        &[&format!("CONNECT localhost:{}", server.port), &format!("POST {plain}/chat")],
    );
    world.stop();

    drop(proxy);
    assert_has(ask(&world, &secure, "").stderr, &["the proxy", "connection refused"]);
    world.stop();
    assert_answered(ask(world.set("NO_PROXY", "localhost"), &secure, ""));
}
