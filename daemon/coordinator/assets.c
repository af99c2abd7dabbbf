#include "daemon/coordinator/assets.h"

#include "proto/base/embed.h"
#include "proto/base/memory.h"

#include <string.h>

EMBED_FILE(index_html, "daemon/coordinator/assets/index.html")
EMBED_FILE(icon_svg, "daemon/coordinator/assets/icon.svg")
EMBED_FILE(dashboard_css, "daemon/coordinator/assets/dashboard.css")
EMBED_FILE(dashboard_js, "daemon/coordinator/assets/dashboard.js")
EMBED_FILE(api_js, "daemon/coordinator/assets/api.js")
EMBED_FILE(chart_js, "daemon/coordinator/assets/chart.js")
EMBED_FILE(editor_js, "daemon/coordinator/assets/editor.js")
EMBED_FILE(graph_js, "daemon/coordinator/assets/graph.js")
EMBED_FILE(incidents_js, "daemon/coordinator/assets/incidents.js")
EMBED_FILE(readings_js, "daemon/coordinator/assets/readings.js")
EMBED_FILE(view_js, "daemon/coordinator/assets/view.js")
EMBED_FILE(coordinator_openapi, "daemon/coordinator/assets/openapi.json")

static const char SCRIPT[] = "text/javascript; charset=utf-8";

static const struct {
    const char *path;
    const char *content_type;
    Slice (*contents)(void);
} ASSETS[] = {
    {"/", "text/html; charset=utf-8", index_html},
    {"/icon.svg", "image/svg+xml", icon_svg},
    {"/dashboard.css", "text/css; charset=utf-8", dashboard_css},
    {"/dashboard.js", SCRIPT, dashboard_js},
    {"/api.js", SCRIPT, api_js},
    {"/chart.js", SCRIPT, chart_js},
    {"/editor.js", SCRIPT, editor_js},
    {"/graph.js", SCRIPT, graph_js},
    {"/incidents.js", SCRIPT, incidents_js},
    {"/readings.js", SCRIPT, readings_js},
    {"/view.js", SCRIPT, view_js},
    {"/openapi.json", "application/json", coordinator_openapi},
};

/* Nothing inline, nothing from elsewhere, and no way for a script to turn text into markup. */
static const char POLICY[] =
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'";

void assets_serve(void *context, HttpRequest *request) {
    (void)context;
    size_t index = 0;
    while (index + 1 < COUNT_OF(ASSETS) &&
           strcmp(ASSETS[index].path, http_route(request)->path) != 0) {
        index++;
    }
    http_add_header(request, "Content-Security-Policy", POLICY);
    http_answer(request, 200, ASSETS[index].content_type, ASSETS[index].contents());
}
