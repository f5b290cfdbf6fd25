package test

import (
	"encoding/json"
	"go/ast"
	"go/constant"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	kinds "github.com/sortie/sortie/internal/backend/all"
	"github.com/sortie/sortie/test/testenv"
)

// behindTheSeam lists the folders that may know a kind or a vendor.
var behindTheSeam = []string{
	"internal/backend", "internal/cloud", "internal/project/importer",
	"internal/store/all", "internal/store/gcs", "internal/store/s3",
}

// vendors lists the starts of the import paths that only those may use.
var vendors = []string{
	module + "internal/backend/", module + "internal/cloud/", module + "internal/store/gcs", module + "internal/store/s3",
	"google.golang.org/api", "cloud.google.com/", "golang.org/x/oauth2", "github.com/aws/", "k8s.io/",
}

// A listedPackage is what `go list` says of one.
type listedPackage struct {
	ImportPath, Dir, Export string
	GoFiles                 []string
}

func (p listedPackage) isBehindTheSeam() bool {
	return slices.ContainsFunc(behindTheSeam, func(folder string) bool {
		return strings.HasPrefix(p.ImportPath+"/", module+folder+"/")
	})
}

// A seamChecker finds the places where code knows what only a backend may.
type seamChecker struct {
	fset     *token.FileSet
	importer types.Importer
	packages []listedPackage
}

func newSeamChecker(t *testing.T) *seamChecker {
	output, err := exec.Command("go", "list", "-deps", "-export", "-json=ImportPath,Dir,Export,GoFiles", "../cmd/...").Output()
	testenv.Must(t, err)
	c := &seamChecker{fset: token.NewFileSet()}
	exports := map[string]string{}
	for decoder := json.NewDecoder(strings.NewReader(string(output))); decoder.More(); {
		var listed listedPackage
		testenv.Must(t, decoder.Decode(&listed))
		exports[listed.ImportPath] = listed.Export
		if strings.HasPrefix(listed.ImportPath, module) {
			c.packages = append(c.packages, listed)
		}
	}
	c.importer = importer.ForCompiler(c.fset, "gc", func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) })
	return c
}

// breaches returns a line for each such place in a package.
func (c *seamChecker) breaches(t *testing.T, pkg listedPackage) []string {
	var files []*ast.File
	for _, name := range pkg.GoFiles {
		file, err := parser.ParseFile(c.fset, filepath.Join(pkg.Dir, name), nil, 0)
		testenv.Must(t, err)
		files = append(files, file)
	}
	info := &types.Info{
		Types: map[ast.Expr]types.TypeAndValue{},
		Defs:  map[*ast.Ident]types.Object{},
		Uses:  map[*ast.Ident]types.Object{},
	}
	_, err := (&types.Config{Importer: c.importer}).Check(pkg.ImportPath, c.fset, files, info)
	testenv.Must(t, err)

	var found []string
	values := kindFinder{info: info, copies: map[types.Object]bool{}}
	for _, file := range files {
		for node := range ast.Preorder(file) {
			values.noteCopies(node)
			if what := breachAt(node, values, pkg.ImportPath); what != "" {
				found = append(found, c.fset.Position(node.Pos()).String()+": "+what)
			}
		}
	}
	return found
}

func breachAt(node ast.Node, values kindFinder, pkg string) string {
	if spec, ok := node.(*ast.ImportSpec); ok && isVendor(strings.Trim(spec.Path.Value, `"`)) {
		return "imports " + spec.Path.Value
	}
	for _, operand := range testedBy(node) {
		if values.isKind(operand) {
			return "tests a target's kind; give plan.Traits a field for what it needs to know"
		}
	}
	// The runner may, since a plan pins the runner that stored it.
	if name, ok := node.(*ast.Ident); ok && readsRunAsStored(values.info.Uses[name]) && layerOf(pkg) > layerOf("run") && layerOf(pkg) != layerOf("runner") {
		return "reads a plan that may lack its traits; use backend/all.Runs"
	}
	return ""
}

func isVendor(path string) bool {
	if path == module+"internal/backend/all" {
		return false
	}
	return slices.ContainsFunc(vendors, func(start string) bool { return strings.HasPrefix(path, start) })
}

// testedBy returns the values that a node compares, or looks up.
func testedBy(node ast.Node) []ast.Expr {
	switch node := node.(type) {
	case *ast.BinaryExpr:
		if node.Op == token.EQL || node.Op == token.NEQ {
			return []ast.Expr{node.X, node.Y}
		}
	case *ast.SwitchStmt:
		return []ast.Expr{node.Tag}
	case *ast.CaseClause:
		return node.List
	case *ast.IndexExpr:
		return []ast.Expr{node.Index}
	case *ast.CallExpr:
		if name := types.ExprString(node.Fun); strings.HasPrefix(name, "slices.") || strings.HasPrefix(name, "strings.") {
			return node.Args
		}
	}
	return nil
}

// A kindFinder knows which of a package's values are kinds of target.
type kindFinder struct {
	info *types.Info
	// copies has the variables to which a kind has been assigned so far.
	copies map[types.Object]bool
}

func (f kindFinder) noteCopies(node ast.Node) {
	assignment, ok := node.(*ast.AssignStmt)
	if !ok || len(assignment.Lhs) != len(assignment.Rhs) {
		return
	}
	for i, left := range assignment.Lhs {
		if name, isVariable := left.(*ast.Ident); isVariable && f.isKind(assignment.Rhs[i]) {
			f.copies[f.info.ObjectOf(name)] = true
		}
	}
}

// ordinaryWords are the names of kinds that also mean other things, such as a target's name and a URL's scheme.
var ordinaryWords = []string{"local", "ssh"}

// isKind reports whether a value is a target's kind, a kind's name, a copy of either, or such a name spelled out.
func (f kindFinder) isKind(value ast.Expr) bool {
	if known := f.info.Types[value].Value; known != nil && known.Kind() == constant.String {
		word := constant.StringVal(known)
		_, err := kinds.Get(word)
		return err == nil && !slices.Contains(ordinaryWords, word)
	}
	if name, ok := value.(*ast.Ident); ok {
		return f.copies[f.info.ObjectOf(name)]
	}

	selector, ok := value.(*ast.SelectorExpr)
	if !ok {
		return false
	}
	field, isField := f.info.Uses[selector.Sel].(*types.Var)
	if !isField || field.Pkg() == nil {
		return false
	}
	isOfTargets := slices.Contains([]string{module + "internal/plan", module + "internal/backend"}, field.Pkg().Path())
	owner := strings.TrimPrefix(types.TypeString(f.info.TypeOf(selector.X), nil), "*")
	return field.Name() == "Kind" && isOfTargets || field.Name() == "Name" && owner == module+"internal/backend.Kind"
}

func readsRunAsStored(object types.Object) bool {
	function, ok := object.(*types.Func)
	return ok && slices.Contains([]string{module + "internal/run.Read", module + "internal/run.ReadPlan"}, function.FullName())
}

func TestOnlyBackendsKnowKindsAndVendors(t *testing.T) {
	checker := newSeamChecker(t)
	checked := 0
	for _, pkg := range checker.packages {
		if pkg.isBehindTheSeam() {
			continue
		}
		checked++
		for _, breach := range checker.breaches(t, pkg) {
			t.Error(breach)
		}
	}
	if checked < len(layers) {
		t.Errorf("only %d packages were checked", checked)
	}

	t.Run("the rule finds each kind of breach", func(t *testing.T) {
		dir := testenv.Dir(t, map[string]string{"bad.go": breachingSource})
		found := checker.breaches(t, listedPackage{ImportPath: module + "internal/client", Dir: dir, GoFiles: []string{"bad.go"}})
		if want := strings.Count(breachingSource, "// breach"); len(found) != want {
			t.Errorf("it finds %d of %d:\n%s", len(found), want, strings.Join(found, "\n"))
		}
	})
}

const breachingSource = `package bad

import (
	"slices"

	"` + module + `internal/backend"
	_ "` + module + `internal/backend/slurm" // breach
	_ "` + module + `internal/cloud/google" // breach
	"` + module + `internal/run"
)

func bad(c backend.Config, kind backend.Kind, found backend.Overview, name string) {
	copied := c.Kind
	_ = copied == "ssh" // breach
	_ = found.Kind == "ssh" // breach
	_ = c.Kind == name // breach
	_ = name != "gce" // breach
	_ = map[string]int{}[kind.Name] // breach
	_ = slices.Contains([]string{name}, c.Target.Kind) // breach
	switch c.Kind { // breach
	}
	_ = run.ReadPlan // breach
	_ = c.Name == name && c.Traits.MayEvict
}
`
