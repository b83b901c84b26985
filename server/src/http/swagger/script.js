// Starts Swagger UI.
"use strict";

// The examples then work from top to bottom: PUT makes what the others use, and DELETE removes it.
const METHODS = ["put", "get", "post", "patch", "delete"];
const NEED_TOKENS = ["post /tokens", "post /enrol"];

function byMethod(a, b) {
  return METHODS.indexOf(a.get("method")) - METHODS.indexOf(b.get("method"));
}

function canBeTried(_state, path, method) {
  return !document.getElementById("tokens-off") || !NEED_TOKENS.includes(`${method} ${path}`);
}

SwaggerUIBundle({
  dom_id: "#swagger-ui",
  url: new URL("../openapi.json", location.href).href,
  deepLinking: true,
  // The list of schemas is long, and slows every click while it is unfolded.
  defaultModelsExpandDepth: 0,
  operationsSorter: byMethod,
  plugins: [{ statePlugins: { spec: { wrapSelectors: { allowTryItOutFor: () => canBeTried } } } }],
  // The validator is an outside service.
  validatorUrl: "none",
});
