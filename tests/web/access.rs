//! Whom the gateway lets in, and what it does with requests that are wrong.

use support::{World, eventually};

use crate::gateway::{Answer, Gateway};

fn running() -> World {
    let world = World::new();
    world.start();
    world
}

fn bearer(secret: &str) -> String {
    format!("Authorization: Bearer {secret}\r\n")
}

#[test]
fn nothing_but_the_page_is_served_without_the_token() {
    let world = running();
    let gateway = Gateway::start(&world);
    let almost = &gateway.token[1..];
    for headers in
        [String::new(), bearer(""), bearer(almost), format!("Cookie: {}\r\n", gateway.token)]
    {
        for (method, path) in
            [("GET", ""), ("GET", "help"), ("POST", "session/new"), ("POST", "-/login")]
        {
            let answer = gateway.anonymous(method, path, &headers, "");
            assert!(answer.head.contains("WWW-Authenticate: Bearer"), "{}", answer.head);
            answer.expect(401);
        }
    }
    assert_eq!(world.client().read("session/idx").unwrap(), "");

    let page = gateway.anonymous("GET", "", "Accept: text/html,*/*;q=0.8\r\n", "");
    assert!(
        page.head.contains("default-src 'none'") && page.head.contains("frame-ancestors 'none'")
    );
    assert!(page.expect(200).starts_with("<!doctype html>"));
    for file in std::fs::read_dir(crate::source("data/web")).unwrap().map(Result::unwrap) {
        let served = gateway.anonymous("GET", &format!("-/{}", file.file_name().display()), "", "");
        assert_eq!(served.expect(200), std::fs::read_to_string(file.path()).unwrap());
    }
}

#[test]
fn other_origins_and_hosts_are_refused_even_with_the_token() {
    let world = running();
    let gateway = Gateway::start(&world);
    let from =
        |origin: &str| gateway.call("POST", "session/new", &format!("Origin: {origin}\r\n"), "");
    for origin in ["http://other.test", "http://127.0.0.1:1", "http://127.0.0.1", "null"] {
        assert!(from(origin).expect(403).contains("another origin"), "{origin}");
    }
    let request =
        |host: &str| format!("GET /help HTTP/1.1\r\n{host}{}\r\n", bearer(&gateway.token));
    assert!(gateway.raw(&request("Host: other.test\r\n")).expect(403).contains("unknown Host"));
    gateway.raw(&request("")).expect(403);
    assert_eq!(world.client().read("session/idx").unwrap(), "");

    gateway.raw(&request("Host: localhost:9\r\n")).expect(200);
    from(&format!("http://{}", gateway.host)).expect(200);
}

#[test]
fn the_link_logs_in_once_and_its_key_ends_with_the_gateway_or_the_token() {
    let world = running();
    let gateway = Gateway::start(&world);
    let log_in =
        |gateway: &Gateway, secret: &str| gateway.anonymous("POST", "-/login", &bearer(secret), "");
    let read =
        |gateway: &Gateway, secret: &str| gateway.anonymous("GET", "help", &bearer(secret), "");
    let code = gateway.link.split_once("#login=").unwrap().1;
    assert!(!gateway.link.contains(&gateway.token));

    read(&gateway, code).expect(401);
    let login = log_in(&gateway, code);
    assert!(!login.head.to_lowercase().contains("cookie"));
    let key = login.expect(200);
    assert_ne!(key, gateway.token);
    log_in(&gateway, code).expect(401);
    read(&gateway, &key).expect(200);
    read(&Gateway::start(&world), &key).expect(401);

    world.write(world.config().join("token"), "\u{feff}new-token\r\n");
    read(&gateway, &key).expect(401);
    read(&gateway, &gateway.token).expect(401);
    read(&gateway, &log_in(&gateway, "new-token").expect(200)).expect(200);
}

#[test]
fn bad_requests_are_named_and_deliver_nothing() {
    let world = running();
    let (gateway, agent) = (Gateway::start(&world), world.agent(""));
    let plan = format!("{}/plan", agent.session);
    gateway.post(&plan, "kept\n").expect(204);
    let start = format!("POST /{plan} HTTP/1.1\r\nHost: localhost\r\n{}", bearer(&gateway.token));
    let chunked = format!("{start}Transfer-Encoding: chunked\r\n");
    let cases = [
        ("rubbish\x01\r\n\r\n".to_owned(), 400, "not an HTTP request"),
        ("GET /%ff HTTP/1.1\r\n\r\n".to_owned(), 400, "not UTF-8"),
        ("GET /session/%2e%2e/help HTTP/1.1\r\n\r\n".to_owned(), 400, "may not hold"),
        (start.clone(), 400, "incomplete request"),
        (format!("{start}Host: localhost\r\n\r\n"), 400, "more than one host"),
        (format!("{start}Long: {}\r\n\r\n", "x".repeat(40_000)), 431, "headers over"),
        (format!("{start}{}\r\n", "A: b\r\n".repeat(200)), 431, "headers over"),
        (format!("{start}Content-Length: -1\r\n\r\n"), 400, "bad Content-Length"),
        (format!("{start}Content-Length: 16777217\r\n\r\n"), 413, "16777216 bytes"),
        (format!("{start}Content-Length: 9\r\n\r\ncut"), 400, "incomplete request"),
        (
            format!("{start}Content-Length: 200000\r\n\r\n{}", "x".repeat(150_000)),
            400,
            "incomplete",
        ),
        (format!("{chunked}Content-Length: 1\r\n\r\nx"), 400, "either"),
        (format!("{chunked}\r\n3\r\ncut\r\n"), 400, "missing chunk"),
        (format!("{chunked}\r\n1\r\nlong\r\n0\r\n\r\n"), 400, "missing chunk"),
        (format!("{chunked}\r\n1\r\nx\r\nffffffffffffffff\r\n"), 413, "too large"),
    ];
    for (request, status, cause) in cases {
        let message = gateway.raw(&request).expect(status);
        assert!(message.contains(cause), "{message} lacks {cause}");
    }
    assert_eq!(gateway.get(&plan).expect(200), "kept\n");
}

#[test]
fn connections_beyond_the_limit_wait_their_turn() {
    let world = running();
    let gateway = Gateway::start(&world);
    let idle: Vec<_> = (0..256).map(|_| gateway.send("")).collect();
    let surplus: Vec<_> = (0..20).map(|_| gateway.send("")).collect();
    let waiting = gateway.send("GET /-/icon.svg HTTP/1.1\r\nHost: localhost\r\n\r\n");
    eventually("a thread for each connection", || gateway.threads() > 256);
    assert_eq!(gateway.threads(), 257);
    drop((idle, surplus));
    Answer::read(waiting).expect(200);
    eventually("the threads end", || gateway.threads() == 1);
}

#[test]
fn a_taken_port_is_explained() {
    let world = World::new();
    let gateway = Gateway::start(&world);
    let second = world.run("ollie-httpgw", &["--listen", &gateway.host], "");
    assert_eq!((second.code, second.stdout.as_str()), (Some(1), ""));
    assert!(second.stderr.contains("in use") && second.stderr.contains("--listen"), "{second:?}");
}
