//go:build e2e && linux

package browser

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/sortie/sortie/internal/lib/backoff"
	"github.com/sortie/sortie/test/testenv"
)

// patience is how long a page may take, on a machine that is busy with other tests.
const patience = time.Minute

// The tests of a package share one browser.
var shared struct {
	once sync.Once
	ctx  context.Context
	stop func()
	err  error
}

// Start starts the browser, if it is not running yet. Opening a tab does so too.
func Start(t testing.TB) {
	program := testenv.Program(t, "chromium")
	shared.once.Do(func() {
		options := append(chromedp.DefaultExecAllocatorOptions[:],
			chromedp.ExecPath(program), chromedp.NoSandbox, chromedp.WSURLReadTimeout(patience),
			chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"), chromedp.Flag("no-proxy-server", true))
		allocator, stopAllocator := chromedp.NewExecAllocator(context.Background(), options...)
		ctx, stopBrowser := chromedp.NewContext(allocator)
		shared.ctx = ctx
		shared.stop = func() {
			stopBrowser()
			stopAllocator()
		}
		shared.err = chromedp.Do(ctx)
	})
	testenv.Must(t, shared.err)
}

// Close ends the browser, if a test has started it. TestMain must call it.
func Close() {
	if shared.stop != nil {
		shared.stop()
	}
}

// A Tab is a page in a window of its own. Its methods end the test if they fail.
//
// The scripts that it is given can use all(selector), which lists the elements that match, texts(selector), which
// lists their texts, and one(selector, text), which finds the first whose text has that in it.
type Tab struct {
	t   testing.TB
	ctx context.Context
}

// OpenUnchecked returns a tab for a page that is not sortie's own.
func OpenUnchecked(t testing.TB, address string) Tab {
	t.Helper()
	tab := newTab(t)
	tab.Go(address)
	return tab
}

func newTab(t testing.TB) Tab {
	t.Helper()
	Start(t)
	ctx, closeTab := chromedp.NewContext(shared.ctx, chromedp.WithNewWindow(true))
	t.Cleanup(closeTab)
	tab := Tab{t: t, ctx: ctx}
	tab.Resize(1280, 900)
	return tab
}

// Open returns a tab that fails the test at any error in its console, and at any request that leaves this machine.
func Open(t testing.TB, address string) Tab {
	t.Helper()
	tab := newTab(t)
	testenv.Must(t, chromedp.Listen(tab.ctx, tab.check))
	tab.Go(address)
	return tab
}

func (b Tab) check(event any) {
	switch e := event.(type) {
	case *runtime.EventExceptionThrown:
		b.t.Errorf("the page threw %v", e.ExceptionDetails)
	case *runtime.EventConsoleAPICalled:
		b.t.Errorf("the page logged %s", e.Args[0].Value)
	case *log.EventEntryAdded:
		// The server stops when the test has ended, and the page may still be asking.
		if e.Entry.Level == "error" && b.t.Context().Err() == nil {
			b.t.Errorf("the browser logged %s", e.Entry.Text)
		}
	case *network.EventRequestWillBeSent:
		url := e.Request.URL
		if !strings.HasPrefix(url, "file:") && !strings.HasPrefix(url, "data:") && !strings.HasPrefix(url, "http://127.0.0.1:") {
			b.t.Errorf("the page asked for %s", url)
		}
	}
}

// Do runs some of chromedp's own actions.
func (b Tab) Do(actions ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	testenv.Must(b.t, chromedp.Do(b.ctx, actions...))
}

// Go opens an address.
func (b Tab) Go(address string) {
	b.t.Helper()
	b.Do(chromedp.Navigate(address))
}

// Reload loads the page again.
func (b Tab) Reload() {
	b.t.Helper()
	b.Do(chromedp.Reload())
}

// Resize sets the size of the window.
func (b Tab) Resize(width, height int64) {
	b.t.Helper()
	b.Do(chromedp.EmulateViewport(width, height))
}

const prelude = `
const all = (selector) => [...document.querySelectorAll(selector)];
const texts = (selector) => all(selector).map((e) => e.textContent.trim());
const one = (selector, text = "") => all(selector).find((e) => e.textContent.includes(text));
`

// Eval returns the value of a script, after waiting for it if it is a promise.
func Eval[T any](b Tab, script string) T {
	b.t.Helper()
	wrapped := "(async () => {" + prelude + "return JSON.stringify((await (" + script + ")) ?? null); })()"
	encoded, err := chromedp.Run(b.ctx, chromedp.Evaluate[string](wrapped, chromedp.EvalAwaitPromise))
	testenv.Must(b.t, err)
	var value T
	testenv.Must(b.t, json.Unmarshal([]byte(encoded), &value))
	return value
}

// Run runs a script for its effect.
func (b Tab) Run(script string) {
	b.t.Helper()
	Eval[any](b, "void ("+script+")")
}

// Awaits waits until a script gives a true value.
func (b Tab) Awaits(condition string) {
	b.t.Helper()
	if !b.until(func() bool { return Eval[bool](b, "!!("+condition+")") }) {
		b.t.Fatalf("gave up waiting until %s:\n%.3000s", condition, b.Text())
	}
}

func (b Tab) until(isDone func() bool) bool {
	ctx, cancel := context.WithTimeout(b.ctx, patience)
	defer cancel()
	pause := backoff.Backoff{Min: 5 * time.Millisecond, Max: 100 * time.Millisecond}
	for !isDone() {
		if pause.Wait(ctx) != nil {
			return false
		}
	}
	return true
}

// Text returns all that the page says.
func (b Tab) Text() string {
	b.t.Helper()
	return Eval[string](b, "document.body.innerText")
}

// Shows waits until the page has said each of some texts.
func (b Tab) Shows(texts ...string) {
	b.t.Helper()
	for _, text := range texts {
		b.Awaits(fmt.Sprintf("document.body.innerText.includes(%q)", text))
	}
}

// Lists waits until the elements that match a selector have exactly these texts.
func (b Tab) Lists(selector string, want ...string) {
	b.t.Helper()
	var got []string
	hasThem := func() bool {
		got = Eval[[]string](b, fmt.Sprintf("texts(%q)", selector))
		return fmt.Sprintf("%q", got) == fmt.Sprintf("%q", want)
	}
	if !b.until(hasThem) {
		b.t.Fatalf("%s:\ngot  %q\nwant %q", selector, got, want)
	}
}

// A Box is where an element lies in the window.
type Box struct{ X, Y, Width, Height float64 }

// At returns the place that lies a share of the way across the box, and halfway down.
func (b Box) At(share float64) (x, y float64) { return b.X + share*b.Width, b.Y + b.Height/2 }

// Find waits for the first element that matches a selector and has a text in it, and scrolls it into view.
func (b Tab) Find(selector, text string) Box {
	b.t.Helper()
	element := fmt.Sprintf("one(%q, %q)", selector, text)
	b.Awaits(element)
	return Eval[Box](b, fmt.Sprintf(`(%[1]s.scrollIntoView({block: "nearest", inline: "nearest"}), %[1]s.getBoundingClientRect())`, element))
}

// Click clicks what Find finds, with the mouse.
func (b Tab) Click(selector, text string) {
	b.t.Helper()
	b.Do(chromedp.MouseClickXY(b.Find(selector, text).At(0.5)))
}

// Point moves the mouse.
func (b Tab) Point(x, y float64) {
	b.t.Helper()
	b.Do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y))
}

// Press presses the mouse's button at a place, and returns a function that moves to another and lets go there.
func (b Tab) Press(x, y float64) (release func(x, y float64)) {
	b.t.Helper()
	b.Point(x, y)
	b.Do(chromedp.MouseEvent(input.DispatchMouseEventTypeMousePressed, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	return func(x, y float64) {
		b.t.Helper()
		b.Do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, x, y, chromedp.ButtonLeft),
			chromedp.MouseEvent(input.DispatchMouseEventTypeMouseReleased, x, y, chromedp.ButtonLeft, chromedp.ClickCount(1)))
	}
}

// Type replaces the text of a box, key by key.
func (b Tab) Type(selector, text string) {
	b.t.Helper()
	b.Click(selector, "")
	b.Run(fmt.Sprintf("one(%q).select()", selector))
	b.Do(chromedp.KeyEvent("\b" + text))
}

// Set gives a menu, a slider or a date box a value.
func (b Tab) Set(selector, value string) {
	b.t.Helper()
	b.Find(selector, "")
	b.Run(fmt.Sprintf(`["input", "change"].map((type) => Object.assign(one(%q), {value: %q}).dispatchEvent(new Event(type)))`, selector, value))
}
