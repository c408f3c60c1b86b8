package monitor

import (
	"embed"
	"encoding/json"
	"io/fs"
	"net"
	"net/http"
	"net/url"
)

//go:embed page
var assets embed.FS

// contentSecurityPolicy lets the page load only its own files, and bars turning text into markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// page serves the page's files and its data.
func (s *Server) page(local bool) http.Handler {
	routes := http.NewServeMux()
	static, _ := fs.Sub(assets, "page") // the name is valid
	routes.Handle("/", http.FileServerFS(static))
	routes.HandleFunc("/status.json", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(s.overview(r.URL.Query().Get("pipeline"))) // the reader may have gone
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// This stops DNS rebinding: a web site could point its own name at loopback, and then read the page.
		if host := (&url.URL{Host: r.Host}).Hostname(); local && host != "localhost" && net.ParseIP(host) == nil {
			http.Error(w, "on loopback, the status page answers only to localhost or an IP address", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
		w.Header().Set("X-Content-Type-Options", "nosniff")
		w.Header().Set("Cache-Control", "no-store")
		routes.ServeHTTP(w, r)
	})
}
