package stamp

import (
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common"
	"github.com/google/cel-go/common/ast"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

const (
	// maxRange is cel-go v0.29's limit. The cost of a range is charged only after it has been allocated.
	maxRange = 1_000_000
	// No expression can call this function, because it is not an identifier.
	requireOptional = "@requireOptional"
)

// asReleased makes the cel-go of go.mod, v0.26, behave as the v0.29 of releases does. Otherwise a
// Ring's keys would depend on how the server was built.
func asReleased() []cel.EnvOption {
	same := cel.TypeParamType("T")
	return []cel.EnvOption{
		cel.EnableIdentifierEscapeSyntax(),
		cel.Function("lists.range",
			cel.Overload("lists_range", []*cel.Type{cel.IntType}, cel.ListType(cel.IntType), cel.UnaryBinding(boundedRange))),
		cel.Function(requireOptional, cel.Overload("require_optional", []*cel.Type{same}, same, cel.UnaryBinding(func(value ref.Val) ref.Val {
			if _, ok := value.(*types.Optional); !ok {
				return types.NoSuchOverloadErr()
			}
			return value
		}))),
		cel.Macros(onOptionalOnly("or"), onOptionalOnly("orValue")),
	}
}

// onOptionalOnly makes a method fail on a value that is not optional, which v0.26 would return as it is.
func onOptionalOnly(method string) cel.Macro {
	return cel.ReceiverMacro(method, 1, func(f cel.MacroExprFactory, target ast.Expr, args []ast.Expr) (ast.Expr, *common.Error) {
		return f.NewMemberCall(method, f.NewCall(requireOptional, target), args...), nil
	})
}

func boundedRange(size ref.Val) ref.Val {
	n := size.(types.Int)
	if n < 0 || n > maxRange {
		return types.NewErr("lists.range: size %d is not from 0 to %d", n, maxRange)
	}
	list := make([]ref.Val, n)
	for i := range list {
		list[i] = types.Int(i)
	}
	return types.NewRefValList(types.DefaultTypeAdapter, list)
}
