package main

import "net/http"

const maxForm = 4 << 20 // bytes

func newSite(w *wiki) http.Handler {
	s, mux := site{w}, http.NewServeMux()
	mux.Handle("GET /{$}", http.RedirectHandler(pageURL("wiki", "Home"), http.StatusFound))
	mux.Handle("GET /style.css", http.FileServerFS(files))
	mux.Handle("GET /search", handler(s.showSearch))
	mux.Handle("GET /changes", handler(s.showChanges))
	mux.Handle("GET /wiki/{name...}", s.named(s.showPage))
	mux.Handle("GET /history/{name...}", s.named(s.showHistory))
	mux.Handle("GET /edit/{name...}", s.named(s.showEditor))
	mux.Handle("POST /edit/{name...}", s.posted(s.postEdit))
	mux.Handle("POST /revert/{name...}", s.posted(s.postRevert))
	mux.Handle("POST /rename/{name...}", s.posted(s.postRename))
	return http.NewCrossOriginProtection().Handler(http.MaxBytesHandler(mux, maxForm))
}
