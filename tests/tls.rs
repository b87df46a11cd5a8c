//! Private certificate authorities and proxies. Only the proxy resolves the `.test` names, so nothing gets around it.

use axum::http::StatusCode;
use axum::routing::{get, post};
use axum::{Json, Router};

use crate::support::network::{Authority, LOGIN_IN_URL, Listener, Proxy};
use crate::support::server::{Port, Server};
use crate::support::*;
use crate::worker::harness::{TOKEN, Worker};

on_every_platform!(
    the_main_job_runs_behind_an_http_proxy,
    the_main_job_runs_behind_a_socks_proxy,
    a_channels_own_proxy_comes_before_the_environments,
    doctor_says_what_to_set_for_an_unknown_authority,
);

struct Network {
    authority: Authority,
    proxy: Proxy,
    fronts: Vec<Listener>,
}

impl Network {
    /// The world trusts its authority, but has yet to be told of its proxy.
    fn trusted_by(world: &mut World) -> Self {
        let (authority, file) = (Authority::new(), world.root.join("authority/ca.pem"));
        world.write(&file, authority.pem());
        world.set_env("SSL_CERT_FILE", file.display());
        Self { authority, proxy: Proxy::start(), fronts: Vec::new() }
    }

    /// Puts a plain server behind TLS and the proxy, and returns its new URL.
    fn publish(&mut self, host: &str, url: &str) -> String {
        let front = self.authority.front(host, url);
        self.proxy.add_host(host, &front.address);
        self.fronts.push(front);
        format!("https://{host}")
    }

    /// Returns the settings that lead there. The sockets get a host of their own, as on the real platforms.
    fn publish_chat(&mut self, world: &World) -> Value {
        let sockets = self.publish("sockets.test", world.chat.url());
        world.chat.change(|scene| scene.url.clone_from(&sockets));
        match world.chat.platform {
            Platform::OneBot => json!({"channel.ws_url": "wss://sockets.test"}),
            _ => json!({"channel.base_url": self.publish("chat.test", world.chat.url())}),
        }
    }

    fn publish_all(&mut self, world: &World) -> Value {
        let mut settings = self.publish_chat(world);
        settings["model_list"] = model_at(world, &self.publish("model.test", world.model.url()));
        settings
    }
}

fn model_at(world: &World, origin: &str) -> Value {
    let mut entry = world.model.entry("main", "openai/test");
    entry["api_base"] = format!("{origin}/v1").into();
    json!([entry])
}

#[track_caller]
fn doctor(world: &World, code: i32) -> String {
    let finished = world.cli(&["doctor"]);
    assert_eq!(finished.code, Some(code), "{finished:?}");
    let said = finished.stdout + &finished.stderr;
    assert_lacks(&said, "key-51");
    said
}

fn main_job(mut world: World, variable: &str, scheme: &str) {
    let mut network = Network::trusted_by(&mut world);
    world.set_env(variable, network.proxy.url(scheme));
    world.configure(network.publish_all(&world));
    assert_has(&doctor(&world, 0), "main answers");
    world.restart();
    assert_eq!(world.stdout("expr 40 + 2 | tee answer"), "42\n");
    assert_eq!(world.read("answer"), "42\n");
    assert_lacks(&world.script(&format!("cat {}", world.canary.display())).to_string(), CANARY);
    assert_lacks(&(world.stdout("env") + &world.log()), "key-51");
    let has_socket = world.chat.platform.has_socket();
    assert_eq!(network.proxy.asked_for().contains(&"sockets.test".into()), has_socket);
}

fn the_main_job_runs_behind_an_http_proxy(world: World) {
    main_job(world, "HTTPS_PROXY", "http");
}

fn the_main_job_runs_behind_a_socks_proxy(world: World) {
    main_job(world, "all_proxy", "socks5h");
}

/// The model is on loopback, so it must not take the environment's proxy either.
fn a_channels_own_proxy_comes_before_the_environments(mut world: World) {
    let (mut network, other) = (Network::trusted_by(&mut world), Proxy::start());
    world.set_env("ALL_PROXY", other.url("http"));
    let mut settings = network.publish_chat(&world);
    settings["channel.proxy"] = network.proxy.url("socks5h").into();
    world.start(settings);
    world.ping();
    assert_eq!(other.asked_for(), [""; 0]);
}

fn doctor_says_what_to_set_for_an_unknown_authority(mut world: World) {
    let mut network = Network::trusted_by(&mut world);
    world.env.remove("SSL_CERT_FILE");
    world.set_env("HTTPS_PROXY", network.proxy.url("http"));
    world.configure(network.publish_all(&world));
    let said = doctor(&world, 1);
    let advice = said.lines().filter(|line| line.contains("set SSL_CERT_FILE"));
    assert_eq!(advice.filter(|line| line.contains(&network.proxy.listener.address)).count(), 2, "{said}");
    assert!(world.model.requests().is_empty());
}

#[test]
fn doctor_fails_when_the_proxy_refuses_only_the_sockets() {
    for platform in [Platform::Discord, Platform::Slack] {
        let mut world = World::on(platform);
        let mut network = Network::trusted_by(&mut world);
        world.set_env("HTTPS_PROXY", network.proxy.url("http"));
        world.configure(network.publish_all(&world));
        world.chat.change(|scene| scene.url = "https://blocked.test".into());
        assert_has(&doctor(&world, 1), &network.proxy.listener.address);
        assert!(network.proxy.asked_for().contains(&"blocked.test".into()));
    }
}

#[test]
fn a_failing_proxy_is_named_without_its_password() {
    let (mut world, proxy, closed) = (World::new(), Proxy::start(), Port::reserve());
    world.configure(json!({"model_list": model_at(&world, "https://model.test")}));
    world.set_env("HTTPS_PROXY", proxy.url("http").replace("sam:", "kim:"));
    let expected = format!("authorization required (through the proxy http://{})", proxy.listener.address);
    assert_has(&doctor(&world, 1), &expected);
    world.set_env("HTTPS_PROXY", format!("{LOGIN_IN_URL}@127.0.0.1:{}", closed.number));
    assert_has(&doctor(&world, 1), &format!("through the proxy {}", closed.url()));
}

#[test]
fn a_certificate_for_another_host_is_refused() {
    let mut world = World::new();
    let front = Network::trusted_by(&mut world).authority.front("other.test", world.model.url());
    world.configure(json!({"model_list": model_at(&world, &format!("https://{}", front.address))}));
    assert_has(&doctor(&world, 1), "not valid for name");
    assert!(world.model.requests().is_empty());
}

#[test]
fn an_authority_comes_from_a_file_or_a_folder_and_a_useless_file_is_named() {
    let mut world = World::new();
    let authority = Network::trusted_by(&mut world).authority;
    let front = authority.front("127.0.0.1", world.model.url());
    world.configure(json!({"model_list": model_at(&world, &format!("https://{}", front.address))}));
    let file = world.root.join("saved.pem");
    world.set_env("SSL_CERT_FILE", file.display());
    assert_has(&doctor(&world, 1), &format!("SSL_CERT_FILE names {}, which cannot be read", file.display()));
    world.write(&file, b"\x30\x82\x01");
    assert_has(&doctor(&world, 1), "holds no certificate in PEM form");
    world.write(&file, format!("\u{feff}{}", authority.pem().replace('\n', "\r\n")));
    doctor(&world, 0);
    world.env.remove("SSL_CERT_FILE");
    world.set_env("SSL_CERT_DIR", world.root.join("authority").display().to_string());
    doctor(&world, 0);
}

#[test]
fn a_worker_takes_the_proxy_over_tls() {
    let (worker, mut world) = (Worker::started(json!({})), World::new());
    let mut network = Network::trusted_by(&mut world);
    world.set_env("HTTPS_PROXY", network.proxy.url("http"));
    world.start(
        json!({"worker.url": network.publish("worker.test", &worker.port.url()), "worker.token": TOKEN}),
    );
    world.stdout("touch made");
    assert!(worker.exists("default/made"));
    assert_has(&doctor(&world, 0), "https://worker.test ran a command");
}

#[test]
fn a_remote_mcp_server_takes_the_proxy_and_a_local_one_does_not() {
    let answer = async |Json(request): Json<Value>| {
        let result = match request["method"].as_str().unwrap() {
            "initialize" => json!({
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "shop", "version": "1"},
            }),
            "tools/list" => json!({"tools": [{"name": "find", "inputSchema": {"type": "object"}}]}),
            _ if request["id"].is_null() => return Err(StatusCode::ACCEPTED),
            _ => return Err(StatusCode::BAD_REQUEST),
        };
        Ok(Json(json!({"jsonrpc": "2.0", "id": request["id"], "result": result})))
    };
    let (mut world, server) = (World::new(), Server::start(Router::new().route("/", post(answer))));
    let mut network = Network::trusted_by(&mut world);
    world.set_env("ALL_PROXY", network.proxy.url("http"));
    let servers =
        json!({"far": {"url": network.publish("mcp.test", &server.url)}, "near": {"url": server.url}});
    world.start(json!({"tools.mcp.servers": servers}));
    let request = world.model.asked(&world.ping());
    assert_has(&request.raw, "mcp_far_find");
    assert_has(&request.raw, "mcp_near_find");
}

#[test]
fn a_page_is_fetched_over_tls_through_the_proxy() {
    let (mut world, site) = (World::new(), Server::start(Router::new().route("/", get("High tide"))));
    let mut network = Network::trusted_by(&mut world);
    world.set_env("HTTPS_PROXY", network.proxy.url("http"));
    world.start(json!({"tools.web.allowed_private_hosts": ["wiki.test"]}));
    assert_eq!(world.tool("web_fetch", json!({"url": network.publish("wiki.test", &site.url)})), "High tide");
}
