//! The public routes. One table yields both the router and its OpenAPI description, and the schemas come
//! from the handlers' own types.

use axum::routing::{MethodRouter, get, post};
use axum::{Json, Router};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::access::TOKEN_HEADER;
use super::api::Api;
use super::error::ApiError;
use super::{commands, files};
use crate::workspace::{ExecResult, WorkspaceId};

const HEALTH: &str = "/health";
const COMMAND_ERRORS: &[u16] = &[400, 401, 404, 408, 413, 429, 503];
const FILE_ERRORS: &[u16] = &[400, 401, 403, 404, 408, 413, 503];

type SchemaOf = fn(&mut SchemaGenerator) -> Schema;

struct Route {
    path: &'static str,
    summary: &'static str,
    handler: MethodRouter<Api>,
    takes: Takes,
    /// None for bytes.
    gives: Option<SchemaOf>,
    errors: &'static [u16],
}

enum Takes {
    Nothing,
    Query(SchemaOf),
    Body(SchemaOf),
}

fn routes() -> [Route; 9] {
    [
        Route {
            path: HEALTH,
            summary: "Tells that the worker is up",
            handler: get(async || Json(Health { status: "ok" })),
            takes: Takes::Nothing,
            gives: Some(Health::json_schema),
            errors: &[],
        },
        Route {
            path: "/openapi.json",
            summary: "Gives this description",
            handler: get(async || Json(description())),
            takes: Takes::Nothing,
            gives: Some(Map::<String, Value>::json_schema),
            errors: &[401],
        },
        Route {
            path: "/workspaces/{id}/exec",
            summary: "Runs a command. A refusal and a timeout are results too, with exit_code -1",
            handler: post(commands::exec),
            takes: Takes::Body(commands::ExecRequest::json_schema),
            gives: Some(ExecResult::json_schema),
            errors: COMMAND_ERRORS,
        },
        Route {
            path: "/workspaces/{id}/git",
            summary: "Runs a git operation",
            handler: post(commands::git),
            takes: Takes::Body(commands::GitRequest::json_schema),
            gives: Some(ExecResult::json_schema),
            errors: COMMAND_ERRORS,
        },
        Route {
            path: "/workspaces/{id}/files",
            summary: "Lists a folder",
            handler: get(files::list),
            takes: Takes::Query(files::FolderQuery::json_schema),
            gives: Some(files::Listing::json_schema),
            errors: FILE_ERRORS,
        },
        Route {
            path: "/workspaces/{id}/files/content",
            summary: "Reads a text file of up to 2 MiB",
            handler: get(files::content),
            takes: Takes::Query(files::FileQuery::json_schema),
            gives: Some(files::Content::json_schema),
            errors: FILE_ERRORS,
        },
        Route {
            path: "/workspaces/{id}/files/write",
            summary: "Creates or replaces a file",
            handler: post(files::write),
            takes: Takes::Body(files::WriteRequest::json_schema),
            gives: Some(files::Written::json_schema),
            errors: FILE_ERRORS,
        },
        Route {
            path: "/workspaces/{id}/files/grep",
            summary: "Searches files",
            handler: get(files::grep),
            takes: Takes::Query(files::GrepQuery::json_schema),
            gives: Some(files::Matches::json_schema),
            errors: FILE_ERRORS,
        },
        Route {
            path: "/workspaces/{id}/files/download",
            summary: "Streams a file of up to 100 MiB",
            handler: get(files::download),
            takes: Takes::Query(files::FileQuery::json_schema),
            gives: None,
            errors: FILE_ERRORS,
        },
    ]
}

#[derive(Serialize, JsonSchema)]
struct Health {
    status: &'static str,
}

pub(super) fn documented_routes() -> Router<Api> {
    routes().into_iter().fold(Router::new(), |router, route| router.route(route.path, route.handler))
}

fn description() -> Value {
    let paths: Map<_, _> = routes().iter().map(|route| (route.path.into(), route.describe())).collect();
    json!({
        "openapi": "3.1.0",
        "info": {"title": "operator worker", "version": env!("CARGO_PKG_VERSION")},
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "apiKey", "in": "header", "name": TOKEN_HEADER}},
            "schemas": {"Error": schema(ApiError::json_schema)},
        },
    })
}

impl Route {
    fn describe(&self) -> Value {
        let mut operation = json!({"summary": self.summary, "responses": self.responses()});
        let id = json!({"name": "id", "in": "path", "required": true, "schema": {"type": "string", "pattern": WorkspaceId::PATTERN}});
        let mut parameters = Vec::from_iter(self.path.contains("{id}").then_some(id));
        let mut method = "get";
        match self.takes {
            Takes::Nothing => {}
            Takes::Query(of) => parameters.extend(query_parameters(&schema(of))),
            Takes::Body(of) => {
                method = "post";
                operation["requestBody"] = json!({"required": true, "content": as_json(schema(of))});
            }
        }
        operation["parameters"] = parameters.into();
        if self.path == HEALTH {
            operation["security"] = json!([]);
        }
        json!({method: operation})
    }

    fn responses(&self) -> Map<String, Value> {
        let content =
            self.gives.map_or_else(|| json!({"application/octet-stream": {}}), |of| as_json(schema(of)));
        let error = as_json(json!({"$ref": "#/components/schemas/Error"}));
        let errors = self.errors.iter().map(|&status| (status, error.clone()));
        let described = errors.chain([(200, content)]).map(|(status, content)| {
            (status.to_string(), json!({"description": meaning(status), "content": content}))
        });
        described.collect()
    }
}

fn meaning(status: u16) -> &'static str {
    match status {
        200 => "Done",
        400 => "The workspace id, a parameter or the body is invalid",
        401 => "The token is missing or wrong",
        403 => "The path leads outside the workspace, or a rule refuses it",
        404 => "There is no such path",
        408 => "The body stopped arriving",
        413 => "The body or the file is too large, or the workspace is over its quota",
        429 => "Too many commands are waiting",
        _ => "The worker cannot use its disk",
    }
}

fn query_parameters(schema: &Value) -> Vec<Value> {
    let properties = schema["properties"].as_object().into_iter().flatten();
    let parameters = properties.map(|(name, property)| {
        let required =
            schema["required"].as_array().is_some_and(|names| names.iter().any(|each| each == name));
        // A query has no null; an optional parameter is left out.
        let mut property = property.clone();
        property["type"] = property["type"].get(0).unwrap_or(&property["type"]).clone();
        json!({"name": name, "in": "query", "required": required, "schema": property})
    });
    parameters.collect()
}

fn as_json(schema: Value) -> Value {
    json!({"application/json": {"schema": schema}})
}

fn schema(of: SchemaOf) -> Value {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.inline_subschemas = true);
    of(&mut settings.into_generator()).to_value()
}
