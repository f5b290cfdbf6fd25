package test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// A sourceFile is a parsed file, with the import path of its package.
type sourceFile struct {
	*ast.File
	pkg string
}

// A constantValue is the expression that a file gives to the name of a constant.
type constantValue struct {
	value ast.Expr
	file  sourceFile
}

// A sourceTree is the module's product code, for every operating system.
type sourceTree struct {
	positions *token.FileSet
	files     []sourceFile
	// constants is keyed by an import path, a dot and a name.
	constants map[string]constantValue
}

func parseSourceTree(t *testing.T) *sourceTree {
	t.Helper()
	tree := &sourceTree{positions: token.NewFileSet(), constants: map[string]constantValue{}}
	err := filepath.WalkDir("../internal", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if entry.Name() == "testdata" {
			return fs.SkipDir
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		return tree.add(name)
	})
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func (s *sourceTree) add(name string) error {
	parsed, err := parser.ParseFile(s.positions, name, nil, parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	folder := strings.TrimPrefix(filepath.ToSlash(filepath.Dir(name)), "../")
	file := sourceFile{File: parsed, pkg: module + folder}
	s.files = append(s.files, file)
	for _, declaration := range parsed.Decls {
		group, ok := declaration.(*ast.GenDecl)
		if !ok || group.Tok != token.CONST {
			continue
		}
		for _, spec := range group.Specs {
			line := spec.(*ast.ValueSpec)
			for i, value := range line.Values {
				s.constants[file.pkg+"."+line.Names[i].Name] = constantValue{value: value, file: file}
			}
		}
	}
	return nil
}

// qualifiedName returns the import path and the name that an expression stands for, or "" if it is no name.
func (f sourceFile) qualifiedName(expression ast.Expr) string {
	switch e := expression.(type) {
	case *ast.Ident:
		return f.pkg + "." + e.Name
	case *ast.SelectorExpr:
		qualifier, ok := e.X.(*ast.Ident)
		if !ok {
			return ""
		}
		for _, imported := range f.Imports {
			importPath := strings.Trim(imported.Path.Value, `"`)
			localName := path.Base(importPath)
			if imported.Name != nil {
				localName = imported.Name.Name
			}
			if localName == qualifier.Name {
				return importPath + "." + e.Sel.Name
			}
		}
	}
	return ""
}

// evaluate returns the value of a sum or a strings.Join of string literals and package-level constants.
func (s *sourceTree) evaluate(file sourceFile, expression ast.Expr) (value string, isConstant bool) {
	switch e := expression.(type) {
	case *ast.BasicLit:
		value, err := strconv.Unquote(e.Value)
		return value, err == nil
	case *ast.ParenExpr:
		return s.evaluate(file, e.X)
	case *ast.BinaryExpr:
		left, leftIsConstant := s.evaluate(file, e.X)
		right, rightIsConstant := s.evaluate(file, e.Y)
		return left + right, leftIsConstant && rightIsConstant
	case *ast.CallExpr:
		return s.evaluateJoin(file, e)
	}
	named, ok := s.constants[file.qualifiedName(expression)]
	if !ok {
		return "", false
	}
	return s.evaluate(named.file, named.value)
}

// evaluateJoin returns the value of a call of strings.Join on a list that is written in place.
func (s *sourceTree) evaluateJoin(file sourceFile, call *ast.CallExpr) (value string, isConstant bool) {
	if file.qualifiedName(call.Fun) != "strings.Join" {
		return "", false
	}
	list, ok := call.Args[0].(*ast.CompositeLit)
	if !ok {
		return "", false
	}
	var parts []string
	for _, element := range list.Elts {
		part, ok := s.evaluate(file, element)
		if !ok {
			return "", false
		}
		parts = append(parts, part)
	}
	separator, ok := s.evaluate(file, call.Args[1])
	return strings.Join(parts, separator), ok
}

// A pattern is compiled at its first use, so without this test a wrong one could panic in a user's hands.
func TestEveryPatternCompiles(t *testing.T) {
	tree := parseSourceTree(t)
	compiled := 0
	for _, file := range tree.files {
		for node := range ast.Preorder(file.File) {
			call, ok := node.(*ast.CallExpr)
			if !ok || file.qualifiedName(call.Fun) != module+"internal/lib/text.Pattern" {
				continue
			}
			where := tree.positions.Position(call.Pos())
			expression, isConstant := tree.evaluate(file, call.Args[0])
			if !isConstant {
				// Package diagnose takes its patterns from rules, which it compiles when it validates them.
				if !strings.HasPrefix(file.pkg, module+"internal/diagnose") {
					t.Errorf("%s: write this pattern with literals and package-level constants, so that it can be checked", where)
				}
				continue
			}
			if _, err := regexp.Compile(expression); err != nil {
				t.Errorf("%s: %v", where, err)
			}
			compiled++
		}
	}
	if compiled == 0 {
		t.Error("no call of text.Pattern was found")
	}
}
