package stamp

import (
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"k8s.io/apimachinery/pkg/api/resource"
	apiservercel "k8s.io/apiserver/pkg/cel"
)

// quantityArithmetic binds a quantity's add or sub to a function that works on a copy. Those of k8s.io/apiserver v0.35
// overwrite a receiver such as 1.5Gi, so an expression that used it again would give a wrong key.
func quantityArithmetic(name string, apply func(*resource.Quantity, resource.Quantity)) cel.EnvOption {
	binding := cel.BinaryBinding(func(receiver, argument ref.Val) ref.Val {
		left, leftOK := quantityOf(receiver)
		right, rightOK := quantityOf(argument)
		if !leftOK || !rightOK {
			return types.NoSuchOverloadErr()
		}
		apply(&left, right)
		return &apiservercel.Quantity{Quantity: &left}
	})
	quantity := apiservercel.QuantityType
	return cel.Function(name,
		cel.MemberOverload("quantity_"+name, []*cel.Type{quantity, quantity}, quantity, binding),
		cel.MemberOverload("quantity_"+name+"_int", []*cel.Type{quantity, cel.IntType}, quantity, binding))
}

// quantityOf returns a quantity that shares no memory with the value.
func quantityOf(value ref.Val) (resource.Quantity, bool) {
	switch native := value.Value().(type) {
	case *resource.Quantity:
		return native.DeepCopy(), true
	case int64:
		return *resource.NewQuantity(native, resource.DecimalExponent), true
	}
	return resource.Quantity{}, false
}
