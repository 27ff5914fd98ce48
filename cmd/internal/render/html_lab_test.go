//go:build lab

package render

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/kubectl-nodeport/kubectl-nodeport/diag/report"
)

var screenshots = flag.String("screenshots", "", "keep pictures of the HTML report in this `folder`")

// tab is a report, open in headless Chromium.
type tab struct {
	*testing.T
	ctx      context.Context
	requests atomic.Int32
}

func open(t *testing.T, c *report.Check) *tab {
	chromium, err := exec.LookPath("chromium")
	if err != nil {
		t.Fatal(err)
	}
	b := &tab{T: t}
	page := rendered(t, format("html").Check, c, defaults)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		b.requests.Add(1)
		fmt.Fprint(w, page)
	}))
	t.Cleanup(server.Close)

	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(chromium), chromedp.WindowSize(1400, 1000),
		chromedp.DisableGPU, chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-sync", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	b.ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	b.do(chromedp.Navigate(server.URL))
	return b
}

func (b *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	if err := chromedp.Do(b.ctx, steps...); err != nil {
		b.Fatal(err)
	}
}

func (b *tab) expect(expression, want string) {
	b.Helper()
	got, err := chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+expression+")))()", chromedp.EvalAwaitPromise))
	if err != nil || got != want {
		b.Errorf("%s = %q, %v; want %q", expression, got, err, want)
	}
}

func (b *tab) screenshot(name string) {
	if *screenshots == "" {
		return
	}
	picture, err := chromedp.Run(b.ctx, chromedp.CaptureScreenshot())
	if err == nil {
		err = os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644)
	}
	if err != nil {
		b.Fatal(err)
	}
}

func (b *tab) prefer(scheme string) {
	if _, err := chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}); err != nil {
		b.Fatal(err)
	}
}

const shownArticles = `[...document.querySelectorAll("article")].filter(a => a.checkVisibility()).map(a => a.id)`

func TestBrowserByKeyboard(t *testing.T) {
	b := open(t, brokenCheck())
	b.expect(shownArticles, "finding-0,finding-1")
	b.do(chromedp.KeyEvent(kb.Tab + kb.Tab + kb.Tab + kb.ArrowRight + kb.Enter))
	b.expect(shownArticles, "cell-1-0,finding-1")
	b.do(chromedp.KeyEvent(kb.ArrowLeft + kb.ArrowDown + kb.Enter))
	b.expect(shownArticles, "cell-0-1,finding-0")
	b.expect(`[...document.querySelectorAll(".stop.bad")].filter(s => s.checkVisibility()).map(s => s.innerText)`,
		"worker-2\n✗ filter FORWARD")

	for scheme, background := range map[string]string{"light": "rgb(255, 255, 255)", "dark": "rgb(17, 20, 24)"} {
		b.prefer(scheme)
		b.expect(`getComputedStyle(document.body).backgroundColor`, background)
		b.screenshot(scheme)
	}
	b.do(chromedp.KeyEvent(kb.Escape))
	b.expect(shownArticles, "finding-0,finding-1")
}

func TestBrowserCopiesTheFix(t *testing.T) {
	b := open(t, brokenCheck())
	b.do(chromedp.Click(chromedp.CSS("#finding-0 .copy")))
	// The clipboard is written in the background; the button says when.
	b.expect(`new Promise(function wait(done) {
		const label = document.querySelector("#finding-0 .copy").textContent;
		label === "Copy" ? setTimeout(wait, 10, done) : done(label);
	})`, "Copied")
	b.do(chromedp.Focus(chromedp.CSS("#filter")))
	paste := input.DispatchKeyEventParams{Type: "keyDown", Commands: []string{"paste"}}
	if _, err := chromedp.Call(b.ctx, input.DispatchKeyEvent, paste); err != nil {
		t.Fatal(err)
	}
	b.expect(`document.getElementById("filter").value`, longCommand)
}

func TestBrowserRunsNothingFromADump(t *testing.T) {
	const rule = `-A FORWARD -m comment --comment "</pre><script>window.ran = true</script>` +
		`<img src=/x onerror='window.ran = true'>" -j DROP`
	c := brokenCheck()
	c.Findings[0].Evidence[0].Text, c.Findings[0].Summary, c.Findings[0].Path = rule, rule, rule
	c.Reachability[0].Entries[0].Path, c.Reachability[0].Entries[0].Stop.Text = rule, rule
	b := open(t, c)
	for _, article := range []string{".cell", ".finding"} {
		b.expect(`document.querySelector("`+article+` figure pre").textContent === `+strconv.Quote(rule), "true")
	}
	b.expect(`[window.ran, document.scripts.length, document.images.length]`, ",1,0")
	// The policy would stop what escaping had missed.
	b.expect(`(document.body.append(Object.assign(document.createElement("script"), {text: "window.ran = true"})), window.ran)`,
		"undefined")
	b.expect(`fetch("/x").then(() => "fetched", () => "blocked")`, "blocked")
	if n := b.requests.Load(); n != 1 {
		t.Errorf("%d requests, want only that for the page", n)
	}
}

func TestBrowserWith500Nodes(t *testing.T) {
	b := open(t, bigCheck())
	b.do(chromedp.KeyEvent(kb.Tab + kb.Tab + kb.Tab + kb.End + kb.Enter))
	b.expect(shownArticles, "cell-0-349,finding-0")
	b.expect(`document.querySelector("#finding-0 .path").getBoundingClientRect().bottom < innerHeight`, "true")
	b.screenshot("500-nodes")
	b.do(chromedp.SendKeys(chromedp.CSS("#filter"), "1-249."), chromedp.KeyEvent(kb.Tab+kb.Enter))
	b.expect(`document.querySelectorAll("#matrix tbody tr:not([hidden])").length`, "1")
	b.expect(shownArticles, "cell-0-499,finding-0")
}

// brokenNames lists the words of the page that start on one line and end on another.
const brokenNames = `(() => {
	const broken = [], texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
	while (texts.nextNode()) {
		for (const word of texts.currentNode.data.matchAll(/\S+/g)) {
			const range = document.createRange();
			range.setStart(texts.currentNode, word.index);
			range.setEnd(texts.currentNode, word.index + word[0].length);
			if (range.getClientRects().length > 1) broken.push(word[0]);
		}
	}
	return broken;
})()`

func TestBrowserBreaksNoNameAndHidesNoCommand(t *testing.T) {
	c := brokenCheck()
	c.Findings[0] = forwardDrop("ip-10-0-1-17.eu-west-1.internal", "ip-10-0-2-33.eu-west-1.internal")
	c.Findings[0].Evidence = []report.Evidence{dropOn("worker-1")}
	c.Attempts = []report.Attempt{failedCurl}
	c.Unseen = unseen
	b := open(t, c)
	for _, width := range []int64{360, 390, 768, 1400} {
		b.do(chromedp.EmulateViewport(width, 900))
		b.expect(brokenNames, "")
		b.expect(`[...document.querySelectorAll("html, .commands pre")].filter(e => e.scrollWidth > e.clientWidth).length`, "0")
		b.expect(`document.querySelector("header .commands").getBoundingClientRect().bottom < innerHeight`, "true")
		b.screenshot(fmt.Sprint("width-", width))
	}
}
