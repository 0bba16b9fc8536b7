// Command headers fails if the header of an if or a switch has an effect, which a reader takes for part of the test.
// It may declare variables. No linter of golangci-lint's has this rule.
package main

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"log"
	"os"
)

func main() {
	files, found := token.NewFileSet(), false
	for _, path := range os.Args[1:] {
		file, err := parser.ParseFile(files, path, nil, parser.SkipObjectResolution)
		if err != nil {
			log.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			if init := initOf(node); hasEffect(init) {
				fmt.Printf("%s: move this statement out of the header\n", files.Position(init.Pos()))
				found = true
			}
		}
	}
	if found {
		os.Exit(1)
	}
}

func initOf(node ast.Node) ast.Stmt {
	switch node := node.(type) {
	case *ast.IfStmt:
		return node.Init
	case *ast.SwitchStmt:
		return node.Init
	case *ast.TypeSwitchStmt:
		return node.Init
	default:
		return nil
	}
}

func hasEffect(init ast.Stmt) bool {
	assignment, ok := init.(*ast.AssignStmt)
	return init != nil && (!ok || assignment.Tok != token.DEFINE)
}
