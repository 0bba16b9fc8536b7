package stamp

import (
	"slices"

	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/operators"
	"github.com/google/cel-go/common/types"
)

// Field is a path from the top of an object. It stands for all that is below it, so the empty one is the whole object.
type Field []string

func (f Field) covers(other Field) bool {
	return len(f) <= len(other) && slices.Equal(f, other[:len(f)])
}

func (f Field) overlaps(other Field) bool { return f.covers(other) || other.covers(f) }

// inBody reports whether the field reaches any that depends on the object's version. Status is never shown.
func (f Field) inBody() bool {
	return len(f) == 0 || !slices.Contains([]string{"metadata", "kind", "status"}, f[0])
}

// fieldsRead returns the fields on which an expression's result can depend. A test for a field's presence does not
// count if something below that field is read too: it is only there to keep that read from failing.
func fieldsRead(tree *ast.AST) []Field {
	var read, tested []Field
	for _, x := range ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.IdentKind)) {
		if x.AsIdent() != objectVariable {
			continue
		}
		if field, onlyTested := fieldAround(x); onlyTested {
			tested = append(tested, field)
		} else {
			read = append(read, field)
		}
	}
	all := slices.Concat(read, tested)
	return append(read, slices.DeleteFunc(tested, func(field Field) bool {
		return slices.ContainsFunc(all, func(other Field) bool { return len(other) > len(field) && field.covers(other) })
	})...)
}

// fieldAround follows the selections that are applied to x, for as long as they are by constant names.
func fieldAround(x ast.NavigableExpr) (_ Field, onlyTested bool) {
	parent, ok := x.Parent()
	if !ok {
		return nil, false
	}
	below := func(name string) (Field, bool) {
		rest, onlyTested := fieldAround(parent)
		return append(Field{name}, rest...), onlyTested
	}
	if parent.Kind() == ast.SelectKind && parent.AsSelect().IsTestOnly() {
		return Field{parent.AsSelect().FieldName()}, true
	}
	if parent.Kind() == ast.SelectKind {
		return below(parent.AsSelect().FieldName())
	}
	if parent.Kind() != ast.CallKind {
		return nil, false
	}
	switch call := parent.AsCall(); call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		if name, ok := call.Args()[1].AsLiteral().(types.String); ok {
			return below(string(name))
		}
	case operators.In:
		if name, ok := call.Args()[0].AsLiteral().(types.String); ok {
			return Field{string(name)}, true
		}
	case operators.Equals, operators.NotEquals:
		return nil, slices.ContainsFunc(call.Args(), func(arg ast.Expr) bool { return arg.AsLiteral() == types.NullValue })
	case "hasValue":
		return nil, true
	case "value", "orValue", "or":
		return fieldAround(parent)
	}
	return nil, false
}

// NameFields returns the fields that say which owners an object names. None of them covers another.
func (r *Resource) NameFields() (fields []Field) {
	for _, name := range r.names {
		for _, field := range name.expression.fields {
			if !slices.ContainsFunc(fields, func(known Field) bool { return known.covers(field) }) {
				fields = append(slices.DeleteFunc(fields, field.covers), field)
			}
		}
	}
	return fields
}

// namesByReference reports whether a nameExpression reads the object's ownerReferences.
func (r *Resource) namesByReference() bool {
	return slices.ContainsFunc(r.NameFields(), Field{"metadata", "ownerReferences"}.overlaps)
}
