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

// fieldsRead returns the fields on which an expression's result can depend.
func fieldsRead(tree *ast.AST) (fields []Field) {
	for _, x := range ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.IdentKind)) {
		if x.AsIdent() == objectVariable {
			fields = append(fields, fieldAround(x))
		}
	}
	return fields
}

// fieldAround follows the selections that are applied to x, for as long as they are by constant names.
func fieldAround(x ast.NavigableExpr) Field {
	parent, ok := x.Parent()
	if !ok {
		return nil
	}
	if parent.Kind() == ast.SelectKind {
		return append(Field{parent.AsSelect().FieldName()}, fieldAround(parent)...)
	}
	if parent.Kind() != ast.CallKind {
		return nil
	}
	switch call := parent.AsCall(); call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		if name, ok := call.Args()[1].AsLiteral().(types.String); ok {
			return append(Field{string(name)}, fieldAround(parent)...)
		}
	case operators.In:
		if name, ok := call.Args()[0].AsLiteral().(types.String); ok {
			return Field{string(name)}
		}
	case requireOptional, "value", "orValue", "or":
		return fieldAround(parent)
	}
	return nil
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
